import { type Attributes, context, isSpanContextValid, type Span, SpanStatusCode, trace } from '@opentelemetry/api';

const tracer = trace.getTracer('turnmill');

/** The active span as text that another process can continue from. Undefined when tracing is off. */
export function activeTrace(): string | undefined {
  const active = trace.getActiveSpan()?.spanContext();
  return active && isSpanContextValid(active) ? `${active.traceId}-${active.spanId}-${active.traceFlags}` : undefined;
}

export interface Traced {
  setAttributes(attributes: Attributes): void;
  fail(errorType: string): void;
}

const UNTRACED: Traced = { setAttributes() {}, fail() {} };

function tracedBy(span: Span): Traced {
  return {
    setAttributes: (attributes) => void span.setAttributes(attributes),
    fail: (errorType) => void span.setAttribute('error.type', errorType).setStatus({ code: SpanStatusCode.ERROR }),
  };
}

/**
 * Runs work in a span named by the GenAI conventions. Its parent is the stored one, and never whatever happened to be
 * active where the worker was started. The SDK makes the spans of model calls itself, and they nest in this one.
 */
export function inSpan<T>(
  operation: 'invoke_agent' | 'execute_tool',
  name: string,
  stored: string | undefined,
  attributes: Attributes,
  work: (span: Traced) => Promise<T>,
): Promise<T> {
  const [traceId = '', spanId = '', flags] = stored?.split('-') ?? [];
  const outside = trace.getActiveSpan() ? trace.deleteSpan(context.active()) : context.active();
  const parent = stored
    ? trace.setSpanContext(outside, { traceId, spanId, traceFlags: Number(flags), isRemote: true })
    : outside;
  const span = tracer.startSpan(
    `${operation} ${name}`,
    { attributes: { 'gen_ai.operation.name': operation, ...attributes } },
    parent,
  );
  if (!isSpanContextValid(span.spanContext())) return work(UNTRACED);
  return context.with(trace.setSpan(parent, span), () => work(tracedBy(span))).finally(() => span.end());
}
