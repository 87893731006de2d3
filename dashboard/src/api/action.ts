import { useEffect, useRef, useState } from "preact/hooks";
import { sentence } from "../format";
import { announce } from "../notices";
import { Problem, STATUS } from "./client";

export interface Action {
  isBusy: boolean;
  problem?: Problem;
  /** `onDone` is called only if the view that asked is still there. */
  run: <T>(work: () => Promise<T>, onDone?: (result: T) => void) => void;
  clearProblem: () => void;
}

/** Something that the user asks for, one at a time. With a title, its outcome is shown even if its view has gone. */
export function useAction(title?: string): Action {
  const [state, setState] = useState<Pick<Action, "isBusy" | "problem">>({ isBusy: false });
  const handOver = useRef<() => void>(undefined);
  useEffect(() => () => handOver.current?.(), []);

  const run: Action["run"] = (work, onDone) => {
    if (handOver.current) return;
    setState({ isBusy: true });
    const working = work();
    let isAbandoned = false;
    handOver.current = () => {
      isAbandoned = true;
      if (title !== undefined) void follow(title, working);
    };
    working.then(
      (result) => {
        handOver.current = undefined;
        setState({ isBusy: false });
        if (!isAbandoned) onDone?.(result);
      },
      (thrown: unknown) => {
        const problem = Problem.from(thrown);
        // The sign-in form is about to take the view's place.
        if (problem.status === STATUS.refusedToken && !isAbandoned) handOver.current?.();
        handOver.current = undefined;
        setState({ isBusy: false, problem });
      },
    );
  };
  return { ...state, run, clearProblem: () => setState(({ isBusy }) => ({ isBusy })) };
}

async function follow(title: string, working: Promise<unknown>): Promise<void> {
  const withdraw = announce("idle", title, "Still working…");
  try {
    await working;
    announce("good", title, "Done.");
  } catch (thrown) {
    announce("bad", title, sentence(Problem.from(thrown).message));
  }
  withdraw();
}
