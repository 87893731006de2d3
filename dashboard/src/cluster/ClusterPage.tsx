import type { Overview } from "../api/types";
import { bytes, cores } from "../format";
import { hasEnded, lookOf } from "../health";
import { Tile, Tiles } from "../parts/Panel";
import { Jobs } from "./Jobs";
import { Machines, Workers } from "./Machines";

const LEADERS = { run: "This process", serve: "This server", cluster: "This nimbus" };

export function ClusterPage({ overview }: { overview: Overview }) {
  const { jobs, supervisors, supervisors_needed, scaling, form, leader, version } = overview;
  const live = jobs.filter((job) => !hasEnded(job));
  const ailing = jobs.map((job) => lookOf(job).tone).filter((tone) => tone === "bad" || tone === "warn");
  const total = (part: (supervisor: (typeof supervisors)[number]) => number) =>
    supervisors.reduce((sum, supervisor) => sum + part(supervisor), 0);
  const present = supervisors.filter((supervisor) => !supervisor.drained).length;
  if (form === "steer") {
    return (
      <>
        <h1>Steered jobs</h1>
        <Jobs jobs={jobs} areSteered />
      </>
    );
  }
  return (
    <>
      <h1>Cluster</h1>
      <Tiles>
        <Tile
          label="Need attention"
          note={`of ${jobs.length}, with ${live.length} live`}
          tone={ailing.includes("bad") ? "bad" : ailing[0]}
        >
          {ailing.length === 1 ? "1 job" : `${ailing.length} jobs`}
        </Tile>
        <Tile
          label="Supervisors"
          note={`${supervisors_needed} needed`}
          tone={supervisors_needed > present ? "warn" : undefined}
        >
          {present}
        </Tile>
        {scaling && (
          <Tile
            label="Pods"
            note={
              scaling.trouble ??
              `${scaling.min_replicas} to ${scaling.max_replicas}; one takes ${Math.round(scaling.start_seconds)} s to come`
            }
            tone={scaling.trouble === null ? undefined : "bad"}
          >
            {scaling.replicas ?? "?"}
          </Tile>
        )}
        <Tile label="CPU" note={`of ${total((it) => it.cores)} cores`}>
          {cores(total((it) => it.used_cores))}
        </Tile>
        <Tile label="Memory" note={`of ${bytes(total((it) => it.memory_bytes))}`}>
          {bytes(total((it) => it.used_memory_bytes))}
        </Tile>
        <Tile label="Leader" note={[leader, `isobar ${version}`].filter(Boolean).join(" · ")}>
          {LEADERS[form]}
        </Tile>
      </Tiles>
      <Jobs jobs={jobs} />
      <Machines supervisors={supervisors} />
      <Workers jobs={jobs} />
    </>
  );
}
