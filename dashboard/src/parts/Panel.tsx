import type { ComponentChildren } from "preact";
import { type Problem, STATUS } from "../api/client";
import { sentence } from "../format";
import type { Tone } from "../health";

interface Parent {
  children: ComponentChildren;
}

export function Panel({ title, tools, children }: Parent & { title: string; tools?: ComponentChildren }) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools && <div class="tools">{tools}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({ children }: Parent) {
  return <p class="empty">{children}</p>;
}

export function Badge({ tone, children }: Parent & { tone: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Refusal({ problem }: { problem?: Problem }) {
  if (!problem) return null;
  return (
    <p class="notice bad verbatim" role="alert">
      {sentence(problem.message)}
      <LeaderLink problem={problem} />
    </p>
  );
}

/** A page can call only its own server, but a standby sends a browser that loads it to the leader. */
export function LeaderLink({ problem }: { problem: Problem }) {
  if (problem.status !== STATUS.notLeader) return null;
  return (
    <>
      {" "}
      <button type="button" class="link" onClick={() => location.reload()}>
        Go to the leader
      </button>
    </>
  );
}

export function Tiles({ children }: Parent) {
  return <dl class="tiles">{children}</dl>;
}

export function Tile({
  label,
  note,
  tone,
  children,
}: Parent & { label: string; note?: string; tone?: Tone }) {
  return (
    <div class={tone}>
      <dt>{label}</dt>
      <dd class="value">{children}</dd>
      {note && <dd class="hint">{note}</dd>}
    </div>
  );
}
