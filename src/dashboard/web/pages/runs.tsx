import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { api } from '../api.js';
import { useLive } from '../live.js';
import { go, runHref, runsHref } from '../route.js';
import { fieldsOf } from '../ui/action.js';
import { Card, Empty, PageHeader } from '../ui/layout.js';
import { Loaded } from '../ui/loaded.js';
import { STATUSES } from '../ui/status.js';
import { RunTable } from './run-table.js';

const TEXT_FILTERS = { agent: 'Agent', batch: 'Batch', tag: 'Tag', error: 'Error code' };

function FindById(): VNode {
  return (
    <form
      class="actions"
      onSubmit={(event) => {
        event.preventDefault();
        const { id } = fieldsOf(event.currentTarget);
        if (id) go(runHref(id.trim()));
      }}
    >
      <input name="id" aria-label="Run id" placeholder="Find by id" autocomplete="off" required />
      <button type="submit">Open</button>
    </form>
  );
}

function Filters({ filter }: { filter: Record<string, string> }): VNode {
  const apply = (event: Event): void => {
    event.preventDefault();
    go(runsHref(fieldsOf(event.currentTarget as HTMLFormElement)));
  };
  return (
    <form class="filters" onChange={apply} onSubmit={apply}>
      <label>
        Status
        <select name="status" value={filter.status ?? ''}>
          <option value="">any</option>
          {STATUSES.map((status) => (
            <option key={status}>{status}</option>
          ))}
        </select>
      </label>
      {Object.entries(TEXT_FILTERS).map(([name, label]) => (
        <label key={name}>
          {label}
          <input name={name} value={filter[name] ?? ''} placeholder="any" autocomplete="off" />
        </label>
      ))}
      <div class="actions">
        <button type="submit">Filter</button>
        {Object.keys(filter).length > 0 && <a href="#/runs">Clear</a>}
      </div>
    </form>
  );
}

function Matches({ query }: { query: URLSearchParams }): VNode {
  const { cursor, ...filter } = Object.fromEntries(query);
  const live = useLive(() => api('GET /api/runs', { query: { ...filter, cursor } }), String(query));
  return (
    <Loaded live={live}>
      {({ runs, next }) => (
        <>
          <Card>
            {runs.length > 0 ? (
              <RunTable runs={runs} />
            ) : query.size > 0 ? (
              <Empty title="No runs match">
                {next ? 'Older runs may.' : 'Filters match whole names. Change or clear them.'}
              </Empty>
            ) : (
              <Empty title="No runs yet">
                Start one with <code>turnmill run "Hello"</code> or <code>mill.submit()</code>.
              </Empty>
            )}
          </Card>
          <nav class="pager" aria-label="Pages">
            {cursor && <a href={runsHref(filter)}>← Newest</a>}
            {next && <a href={runsHref({ ...filter, cursor: next })}>Older →</a>}
          </nav>
        </>
      )}
    </Loaded>
  );
}

export function RunsPage({ query }: { query: URLSearchParams }): VNode {
  // Drawing them again would undo what is being typed.
  const filters = useMemo(() => <Filters filter={Object.fromEntries(query)} />, [String(query)]);
  return (
    <>
      <PageHeader title="Runs">
        <FindById />
      </PageHeader>
      {filters}
      <Matches query={query} />
    </>
  );
}
