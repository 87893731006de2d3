import { useLayoutEffect, useRef } from "preact/hooks";
import { useLogs } from "../api/job";
import { bytes, clock, exact, milliseconds, NOTHING } from "../format";
import { Loaded } from "../parts/Loaded";
import { Empty, Panel, Tile, Tiles } from "../parts/Panel";
import { Table } from "../parts/Table";
import type { TabProps } from "./JobPage";

export function EventsTab({ report }: TabProps) {
  const logs = useLogs(report.name);
  const { restarts, late_rows, bad_rows, failures, checkpoints } = report;
  const tone = (count: number) => (count > 0 ? "warn" : undefined);
  return (
    <>
      <Tiles>
        <Tile label="Restarts" note="from a checkpoint, under this leader" tone={tone(restarts)}>
          {exact(restarts)}
        </Tile>
        <Tile label="Late rows" note="came after their window had closed" tone={tone(late_rows)}>
          {exact(late_rows)}
        </Tile>
        <Tile label="Bad rows" note="could not be read, and were skipped" tone={tone(bad_rows)}>
          {exact(bad_rows)}
        </Tile>
      </Tiles>
      <div class="halves">
        <Panel title="Errors">
          {failures.length === 0 ? (
            <Empty>There have been none.</Empty>
          ) : (
            <Table
              label="Errors"
              rows={failures.toReversed()}
              columns={[
                { title: "Time", cell: (it) => clock(it.at_unix_s) },
                { title: "Component", cell: (it) => it.component ?? NOTHING },
                { title: "Error", kind: "prose", cell: (it) => <span class="verbatim">{it.error}</span> },
              ]}
            />
          )}
        </Panel>
        <Panel title="Checkpoints">
          {checkpoints.length === 0 ? (
            <Empty>None has been stored.</Empty>
          ) : (
            <Table
              label="Checkpoints"
              rows={checkpoints.toReversed()}
              columns={[
                { title: "Time", cell: (it) => clock(it.at_unix_s) },
                { title: "Number", kind: "number", cell: (it) => it.number },
                { title: "Took", kind: "number", cell: (it) => milliseconds(it.duration_ms) },
                { title: "State", kind: "number", cell: (it) => bytes(it.bytes) },
              ]}
            />
          )}
        </Panel>
      </div>
      <Panel title="Log" tools={<span class="hint">Times in UTC</span>}>
        <Loaded poll={logs} quiet>
          {({ lines }) =>
            lines.length === 0 ? <Empty>The job has said nothing.</Empty> : <Log lines={lines} />
          }
        </Loaded>
      </Panel>
    </>
  );
}

/** It follows the latest line, unless the reader has scrolled away from that. */
function Log({ lines }: { lines: string[] }) {
  const view = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) view.current?.scrollTo({ top: view.current.scrollHeight });
  }, [lines]);
  return (
    <pre
      class="log"
      ref={view}
      tabIndex={0}
      onScroll={({ currentTarget: log }) =>
        (follows.current = log.scrollHeight - log.scrollTop - log.clientHeight < 8)
      }
    >
      {lines.join("\n")}
    </pre>
  );
}
