import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Fault } from "../api/types";
import type { Editor } from "./editor";

interface Props {
  text: string;
  onChange: (text: string) => void;
  /** Those of the present text, once they are known. */
  faults?: Fault[];
}

export function SqlEditor({ text, onChange, faults }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const listener = useRef(onChange);
  const [first] = useState(text);
  const [editor, setEditor] = useState<Editor | "missing">();
  const ready = editor === "missing" ? undefined : editor;

  useEffect(() => {
    const tell = (typed: string) => listener.current(typed);
    import("./editor").then(
      ({ openEditor }) => host.current && setEditor(openEditor(host.current, first, tell)),
      () => setEditor("missing"),
    );
  }, [first]);
  useEffect(() => ready?.destroy, [ready]);
  useLayoutEffect(() => void (listener.current = onChange), [onChange]);
  useLayoutEffect(() => ready?.show(text), [ready, text]);
  useLayoutEffect(() => ready?.mark(faults ?? []), [ready, faults]);

  return (
    <>
      <div class="editor" ref={host}>
        <p class="empty">
          {editor === "missing" ? "The editor could not be loaded; reload the page." : "Loading…"}
        </p>
      </div>
      <div class="faults" aria-live="polite">
        {faults?.map(({ at, message }) => (
          <p class="notice bad verbatim">
            {at && (
              <button class="link" onClick={() => ready?.goTo(at)}>
                Line {at[0]}, column {at[1]}:
              </button>
            )}{" "}
            {message}
          </p>
        ))}
      </div>
    </>
  );
}
