import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../api/action";
import { STATUS } from "../api/client";
import { fieldsOf } from "./form";
import { Refusal } from "./Panel";

interface Props<T> {
  title: string;
  verb: string;
  isGrave?: boolean;
  isWide?: boolean;
  /** The dialog closes when this is done, and shows why if it fails. Without it, there is nothing to confirm yet. */
  act?: (field: (name: string) => string) => Promise<T>;
  /** Called unless the user has closed the dialog first. */
  onDone?: (result: T) => void;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog<T>({ title, verb, isGrave, isWide, act, onDone, onClose, children }: Props<T>) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const action = useAction(title);
  const isOutdated = action.problem?.status === STATUS.changed;
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const close = () => dialog.current?.close();
  const finish = (result: T) => {
    close();
    onDone?.(result);
  };
  const submit = (event: SubmitEvent) => {
    const field = fieldsOf(event);
    if (act && !isOutdated) action.run(() => act(field), finish);
  };
  return (
    <dialog ref={dialog} class={isWide ? "wide" : undefined} aria-labelledby={heading} onClose={onClose}>
      <form onSubmit={submit}>
        <h2 id={heading}>{title}</h2>
        {children}
        <Refusal problem={action.problem} />
        <footer>
          <button type="button" onClick={close}>
            {action.isBusy || action.problem ? "Close" : "Cancel"}
          </button>
          <button class={isGrave ? "grave" : "primary"} aria-disabled={action.isBusy || isOutdated || !act}>
            {action.isBusy ? "Working…" : verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
