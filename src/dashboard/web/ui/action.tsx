import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { refresh } from '../live.js';
import { Notice } from './layout.js';

export const ReadOnly = createContext(false);

export type Fields = Record<string, string | undefined>;

interface Props {
  label: string;
  /** Is given the dialog's fields that are filled in. */
  run(fields: Fields): Promise<unknown>;
  look?: 'primary' | 'danger' | 'link';
  /** With this, a dialog asks first, and shows the children. */
  question?: string;
  children?: ComponentChildren;
}

export function fieldsOf(form: HTMLFormElement): Fields {
  return Object.fromEntries([...new FormData(form)].filter(([, value]) => String(value).trim() !== '')) as Fields;
}

function Dialog(props: { title: string; onClose(): void; children: ComponentChildren }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing gives the focus back to the button.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={props.onClose}>
      <h2 id={titleId}>{props.title}</h2>
      {props.children}
    </dialog>
  );
}

/** A button that makes a request, and says so in words when that fails. */
export function RequestButton({ label, run, look, question, children }: Props): VNode {
  const [isAsking, setIsAsking] = useState(false);
  const [isBusy, setIsBusy] = useState(false);
  const [problem, setProblem] = useState('');

  function close(): void {
    setIsAsking(false);
    setProblem('');
  }

  async function act(fields: Fields): Promise<void> {
    if (isBusy) return;
    setIsBusy(true);
    await run(fields).then(close, (error: Error) => setProblem(error.message));
    setIsBusy(false);
    refresh();
  }

  return (
    <>
      <button type="button" class={look} aria-busy={isBusy} onClick={() => (question ? setIsAsking(true) : act({}))}>
        {label}
      </button>
      {(isAsking || problem) && (
        <Dialog title={question ?? `${label} did not work`} onClose={close}>
          <form
            onSubmit={(event) => {
              event.preventDefault();
              act(fieldsOf(event.currentTarget));
            }}
          >
            {children}
            {problem && <Notice tone="bad">{problem}</Notice>}
            <div class="actions">
              <button type="button" onClick={close}>
                Go back
              </button>
              <button type="submit" class={look === 'danger' ? 'danger solid' : 'primary'} aria-busy={isBusy}>
                {question ? label : 'Try again'}
              </button>
            </div>
          </form>
        </Dialog>
      )}
    </>
  );
}

/** A button that changes something, and so is not offered in read-only mode. */
export function Action(props: Props): VNode | null {
  return useContext(ReadOnly) ? null : <RequestButton {...props} />;
}
