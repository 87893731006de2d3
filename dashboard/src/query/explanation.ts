/** What the server makes of a script as it is typed. */

import { useEffect, useState } from "preact/hooks";
import { call, Problem, STATUS } from "../api/client";
import type { Explanation, Script } from "../api/types";

const TYPING_PAUSE_MS = 400;
const TIMEOUT_MS = 30_000;
const RETRY_MS = 3000;

/** A script, and the job whose secrets its placeholders stand for. */
export interface Draft {
  script: Script;
  job?: string;
}

export interface Check {
  explanation?: Explanation;
  problem?: Problem;
  /** It is the answer for an earlier script or rate. */
  isOutdated: boolean;
}

export function draftPath(route: string, { job }: Draft): string {
  return job === undefined ? route : `${route}?job=${encodeURIComponent(job)}`;
}

/** Asks whenever the typing pauses, and again while the server is lost. */
export function useCheck(draft: Draft, rate: number | null): Check {
  const [answer, setAnswer] = useState<Omit<Check, "isOutdated"> & { question?: string }>({});
  const question = JSON.stringify({ script: draft.script, rate });
  const path = draftPath("explain", draft);

  useEffect(() => {
    let isWanted = true;
    const ask = async () => {
      const options = { body: JSON.parse(question) as object, timeoutMs: TIMEOUT_MS };
      const found: typeof answer = await call<Explanation>("POST", path, options).then(
        (explanation) => ({ explanation }),
        (thrown: unknown) => ({ problem: Problem.from(thrown) }),
      );
      if (!isWanted) return;
      setAnswer({ question, ...found });
      if (found.problem && mayPass(found.problem)) timer = setTimeout(() => void ask(), RETRY_MS);
    };
    let timer = setTimeout(() => void ask(), TYPING_PAUSE_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [path, question]);
  return { ...answer, isOutdated: answer.question !== question };
}

function mayPass({ status }: Problem): boolean {
  return status === STATUS.unanswered || status === STATUS.notLeader || status >= 500;
}
