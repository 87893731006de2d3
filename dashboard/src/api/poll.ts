/** Hooks that keep a view in step with the server. */

import { useCallback, useEffect, useState } from "preact/hooks";
import { Problem } from "./client";

export interface Poll<T> {
  /** The last that was read, even if a later try has failed. */
  data?: T;
  problem?: Problem;
  readAt?: number;
  refresh: () => void;
}

/** `read` is given what it last returned, so that it can ask only for what is new. A hidden page asks nothing. */
export function usePoll<T>(read: (known?: T) => Promise<T>, everyMs: number): Poll<T> {
  const [state, setState] = useState<Omit<Poll<T>, "refresh">>({});
  const [round, setRound] = useState(0);

  useEffect(() => {
    let known: T | undefined;
    let isOver = false;
    let timer: number | undefined;
    const tick = async () => {
      let news: typeof state;
      try {
        known = await read(known);
        news = { data: known, problem: undefined, readAt: Date.now() / 1000 };
      } catch (thrown) {
        // The server that answers next may know nothing of what this one said.
        known = undefined;
        news = { problem: Problem.from(thrown) };
      }
      if (isOver) return;
      setState((old) => ({ ...old, ...news }));
      timer = window.setTimeout(whenVisible, everyMs);
    };
    const whenVisible = () => {
      if (document.hidden) document.addEventListener("visibilitychange", whenVisible, { once: true });
      else void tick();
    };
    void tick();
    return () => {
      isOver = true;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", whenVisible);
    };
  }, [read, everyMs, round]);

  return { ...state, refresh: useCallback(() => setRound((count) => count + 1), []) };
}

export interface Errand {
  isBusy: boolean;
  problem?: Problem;
  run: (work: () => Promise<unknown>) => void;
}

/** Something that the user asks for, one at a time. */
export function useErrand(): Errand {
  const [state, setState] = useState<Omit<Errand, "run">>({ isBusy: false });
  const run = (work: () => Promise<unknown>) => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (thrown: unknown) => setState({ isBusy: false, problem: Problem.from(thrown) }),
    );
  };
  return { ...state, run };
}
