import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import UPlot from 'uplot';
import type { Minute } from '../../contract.js';
import { Card } from './layout.js';
import type { Tone } from './status.js';

interface Props {
  title: string;
  minutes: Minute[];
  stepMinutes: number;
  /** Stacked, from the bottom up. */
  series: { label: string; tone: Tone; value(minute: Minute): number }[];
  format(value: number): string;
  /** The least that the axis reaches, and its smallest step. */
  unit: number;
}

const HEIGHT = 150;
const clock = (seconds: number): string =>
  new Date(seconds * 1000).toLocaleTimeString([], { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const colour = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function optionsFor(
  { series, format, unit, stepMinutes }: Props,
  onPoint: (index: number | null) => void,
): UPlot.Options {
  const axis = { stroke: colour('quiet'), font: '11px system-ui, sans-serif', ticks: { show: false } };
  const paths = UPlot.paths.bars?.({ size: [0.72, 24] });
  return {
    width: 0,
    height: HEIGHT,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)] },
    scales: {
      x: { range: (_, first, last) => [first - 30 * stepMinutes, last + 30 * stepMinutes] },
      y: { range: (_, _least, most) => [0, Math.max(most * 1.1, unit * 4)] },
    },
    axes: [
      { ...axis, size: 26, space: 64, grid: { show: false }, values: (_, times) => times.map(clock) },
      {
        ...axis,
        size: 52,
        incrs: Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((step) => step * unit * 10 ** power)).flat(),
        grid: { stroke: colour('line'), width: 1 },
        values: (_, values) => values.map(format),
      },
    ],
    series: [
      {},
      ...series
        .toReversed()
        .map(({ tone }) => ({ paths, width: 0, fill: colour(`${tone}-fill`), points: { show: false } })),
    ],
  };
}

/** A bar for each step. The legend gives the totals, or the step that is pointed at. */
export function Chart(props: Props): VNode {
  const { title, minutes, stepMinutes, series, format } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | null>(null);
  const [pointed, setPointed] = useState<number | null>(null);

  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const created = new UPlot(optionsFor(props, setPointed), [[], ...series.map(() => [])], element);
    const observer = new ResizeObserver(() => created.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = created;
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [stepMinutes]);

  useEffect(() => {
    const tops = series.map((_, top) =>
      minutes.map((minute) => sum(series.slice(0, top + 1).map(({ value }) => value(minute)))),
    );
    plot.current?.setData([minutes.map(({ at }) => Date.parse(at) / 1000), ...tops.toReversed()]);
  }, [minutes]);

  const minute = pointed === null ? undefined : minutes[pointed];
  const per = stepMinutes === 1 ? 'per minute' : `per ${stepMinutes} minutes`;
  return (
    <Card title={title} aside={minute ? clock(Date.parse(minute.at) / 1000) : per}>
      <div class="chart" ref={holder} aria-hidden="true" />
      <p class="legend">
        {series.map(({ label, tone, value }) => (
          <span key={label}>
            <i class={`swatch ${tone}`} /> {label} <b>{format(sum((minute ? [minute] : minutes).map(value)))}</b>
          </span>
        ))}
      </p>
    </Card>
  );
}
