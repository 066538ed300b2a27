# Scales the workers of one tool by its calls. The Deployment runs: turnmill worker --tools get_weather --slots 20
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: get-weather
spec:
  scaleTargetRef:
    name: get-weather
  # With 0, a worker must come up within the config's unservedMs, which is ten minutes by default.
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Calls under way count, so that busy workers are kept. The backlog of a paused tool does not.
        # Every dashboard reports the whole fleet, hence max and not sum.
        query: |
          max(turnmill_tool_active{fleet="default", tool="get_weather"})
          + max(turnmill_tool_backlog{fleet="default", tool="get_weather"})
          * (1 - max(turnmill_tool_paused{fleet="default", tool="get_weather"}))
        # One worker for each 20 calls, as --slots.
        threshold: "20"
        # A missing metric is an error, and no reason to scale down.
        ignoreNullValues: "false"
