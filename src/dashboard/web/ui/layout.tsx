import type { ComponentChildren, VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { relative } from '../format.js';
import { Icon, type Tone } from './status.js';

interface Parent {
  children?: ComponentChildren;
}

export function PageHeader(props: Parent & { title: string; above?: ComponentChildren; badge?: VNode }): VNode {
  const { title, above, badge, children } = props;
  useEffect(() => {
    document.title = `${title} · Turnmill`;
  }, [title]);
  return (
    <header class="page-header">
      {above && <p class="crumbs">{above}</p>}
      <h1>{title}</h1>
      {badge}
      <div class="actions">{children}</div>
    </header>
  );
}

export function Card({ title, aside, children }: Parent & { title?: string; aside?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div class="aside">{aside}</div>
        </header>
      )}
      {children}
    </section>
  );
}

export function Notice({ tone, children }: Parent & { tone: Tone }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : undefined}>
      <Icon tone={tone} />
      <p>{children}</p>
    </div>
  );
}

export function Empty({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Stat(props: { label: ComponentChildren; value: string; note?: string; href?: string }): VNode {
  const Tag = props.href ? 'a' : 'div';
  return (
    <Tag class="stat" href={props.href}>
      <span class="label">{props.label}</span>
      <strong>{props.value}</strong>
      {props.note && <small>{props.note}</small>}
    </Tag>
  );
}

export function Time({ at }: { at: string | number }): VNode {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {relative(at)}
    </time>
  );
}

/** Shares of a whole, side by side. The figures are always given in words beside it. */
export function Meter({ parts }: { parts: Partial<Record<Tone, number>> }): VNode {
  return (
    <div class="meter" aria-hidden="true">
      {Object.entries(parts).map(([tone, share]) => (
        <span key={tone} class={tone} style={{ width: `${Math.min(1, share || 0) * 100}%` }} />
      ))}
    </div>
  );
}
