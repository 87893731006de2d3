import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useErrand } from "../api/poll";
import { fieldsOf } from "./form";
import { Refusal } from "./Panel";

interface Props {
  title: string;
  verb: string;
  isGrave?: boolean;
  /** The dialog closes when this is done, and shows why if it fails. */
  act: (field: (name: string) => string) => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, verb, isGrave, act, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const errand = useErrand();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const close = () => dialog.current?.close();
  const submit = (event: SubmitEvent) => {
    const field = fieldsOf(event);
    errand.run(() => act(field).then(close));
  };
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <form onSubmit={submit}>
        <h2 id={heading}>{title}</h2>
        {children}
        <Refusal problem={errand.problem} />
        <footer>
          <button type="button" onClick={close}>
            {errand.isBusy ? "Close" : "Cancel"}
          </button>
          <button class={isGrave ? "grave" : "primary"} aria-disabled={errand.isBusy}>
            {errand.isBusy ? "Working…" : verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
