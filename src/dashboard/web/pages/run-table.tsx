import type { VNode } from 'preact';
import type { RunSummary } from '../../contract.js';
import { count, elapsed, usd } from '../format.js';
import { batchHref, runHref, runsHref } from '../route.js';
import { Time } from '../ui/layout.js';
import { Status } from '../ui/status.js';
import { type Column, Table } from '../ui/table.js';

export function RowOfBatch({ batchId, rowId }: Pick<RunSummary, 'batchId' | 'rowId'>): VNode | null {
  if (!batchId) return null;
  return (
    <span>
      {rowId} of <a href={batchHref(batchId)}>{batchId}</a>
    </span>
  );
}

export function Tags({ tags }: { tags: string[] }): VNode {
  return (
    <>
      {tags.map((tag) => (
        <a key={tag} class="tag" href={runsHref({ tag })}>
          {tag}
        </a>
      ))}
    </>
  );
}

function Detail({ tags, error, waiting, parentId, batchId, rowId }: RunSummary): VNode {
  const origin = parentId ? 'Sub-agent' : batchId && `${rowId} of ${batchId}`;
  const words = error?.message ?? waiting?.message ?? origin ?? undefined;
  return (
    <>
      <Tags tags={tags} />
      <span class="quiet" title={words}>
        {words}
      </span>
    </>
  );
}

const COLUMNS: Column<RunSummary>[] = [
  {
    title: 'Run',
    cell: ({ runId }) => (
      <a class="id" href={runHref(runId)} title={runId}>
        {runId}
      </a>
    ),
  },
  { title: 'Status', cell: ({ status }) => <Status of={status} /> },
  { title: 'Agent', cell: ({ agent }) => agent },
  { title: 'Detail', kind: 'fill wide', cell: (run) => <Detail {...run} /> },
  { title: 'Turns', kind: 'number wide', cell: ({ turns }) => count(turns) },
  { title: 'Cost', kind: 'number wide', cell: ({ costUsd }) => usd(costUsd) },
  { title: 'Time', kind: 'number wide', cell: elapsed },
  { title: 'Created', kind: 'number wide', cell: ({ createdAt }) => <Time at={createdAt} /> },
];

export function RunTable({ runs }: { runs: RunSummary[] }): VNode {
  return <Table rows={runs} columns={COLUMNS} keyOf={({ runId }) => runId} />;
}
