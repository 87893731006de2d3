/** The SQL editor. It is a file of its own in the bundle, and is loaded when it is first shown. */

import { autocompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { sql, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, lintKeymap, setDiagnostics } from "@codemirror/lint";
import { Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Fault } from "../api/types";

export interface Editor {
  mark: (faults: Fault[]) => void;
  /** Takes a text that did not come from typing. */
  show: (text: string) => void;
  goTo: (at: NonNullable<Fault["at"]>) => void;
  destroy: () => void;
}

const FLINK = SQLDialect.define({
  identifierQuotes: "`",
  keywords:
    "after all and as asc begin between by case cast create cross define desc distinct drop else end except " +
    "execute exists filter for from full group having if in inner insert intersect interval into is join key " +
    "lateral left like limit match match_recognize measures not of on or order outer over partition partitioned " +
    "pattern preceding primary range right rows select set statement table temporary then union unnest values " +
    "view watermark when where with year month day hour minute second null true false",
  types:
    "array bigint binary boolean bytes char date decimal double float int integer map row smallint string time " +
    "timestamp timestamp_ltz tinyint varbinary varchar",
  builtin: "avg count cumulate descriptor hop max min proctime row_number session sum tumble",
});

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--blue)" },
  { tag: [tags.typeName, tags.standard(tags.name)], color: "var(--violet)" },
  { tag: [tags.string, tags.number], color: "var(--teal)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const LOOK = EditorView.theme({
  "&": { fontSize: "13px", height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-content": { caretColor: "var(--text) !important" },
  ".cm-lintRange-error": {
    background: "color-mix(in srgb, var(--bad) 18%, transparent) !important",
    textDecoration: "underline wavy var(--bad)",
  },
  ".cm-gutters": {
    background: "var(--page) !important",
    color: "var(--muted) !important",
    border: "none !important",
  },
  ".cm-tooltip, .cm-panels": { background: "var(--panel) !important", color: "var(--text) !important" },
});

/** Left to itself, a browser types over coloured text with an inline style, which the page's policy forbids. */
const OVERTYPING = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

export function openEditor(host: HTMLElement, text: string, onChange: (text: string) => void): Editor {
  // In a shadow root, CodeMirror styles itself without the inline style sheet that the page's policy forbids.
  const root = host.attachShadow({ mode: "open" });
  const view = new EditorView({
    doc: text,
    parent: root,
    root,
    extensions: [
      [lineNumbers(), history(), bracketMatching(), autocompletion({ activateOnTyping: false })],
      [sql({ dialect: FLINK, upperCaseKeywords: true }), syntaxHighlighting(COLOURS), LOOK, OVERTYPING],
      keymap.of([...defaultKeymap, ...historyKeymap, ...lintKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.updateListener.of(({ docChanged, state, transactions }) => {
        const isShown = transactions.some((change) => change.annotation(Transaction.remote));
        if (docChanged && !isShown) onChange(state.doc.toString());
      }),
    ],
  });

  /** The server counts characters, and the editor UTF-16 units. */
  const offset = ([line, column]: NonNullable<Fault["at"]>) => {
    const { from, text } = view.state.doc.line(Math.max(1, Math.min(line, view.state.doc.lines)));
    return (
      from +
      Array.from(text)
        .slice(0, column - 1)
        .join("").length
    );
  };
  const diagnose = ({ at, message }: Fault): Diagnostic[] => {
    if (!at) return [];
    const from = offset(at);
    const token = /^('[^']*'|`[^`]*`|[\p{L}\d_]+|\S)/u.exec(
      view.state.sliceDoc(from, view.state.doc.lineAt(from).to),
    );
    return [{ from, to: from + (token?.[0].length ?? 0), severity: "error", message }];
  };
  return {
    mark: (faults) => view.dispatch(setDiagnostics(view.state, faults.flatMap(diagnose))),
    show(text) {
      if (view.state.doc.eq(view.state.toText(text))) return;
      const changes = { from: 0, to: view.state.doc.length, insert: text };
      view.dispatch({ changes, annotations: Transaction.remote.of(true) });
    },
    goTo(at) {
      view.dispatch({ selection: { anchor: offset(at) }, scrollIntoView: true });
      view.focus();
    },
    destroy: () => view.destroy(),
  };
}
