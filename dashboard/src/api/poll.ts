/** Keeps a view in step with the server. */

import { useCallback, useEffect, useState } from "preact/hooks";
import { Problem } from "./client";

/** The user is told of a read that has taken this long. */
const SLOW_MS = 4000;
const LONGEST_RETRY_MS = 2000;

type Read<T> = (known?: T) => Promise<T>;

interface State<T> {
  /** The last that was read, even if a later try has failed. */
  data?: T;
  problem?: Problem;
  readAt?: number;
  isSlow?: boolean;
}

export interface Poll<T> extends State<T> {
  /** The data is from an earlier `read`, such as one for another period. */
  isOutdated: boolean;
  /** Shows what an action has answered, in place of any read that began before it. */
  show: (data: T) => void;
}

/** `read` is given what it last returned, so that it can ask only for what is new. A hidden page asks nothing. */
export function usePoll<T>(read: Read<T>, everyMs: number): Poll<T> {
  const [state, setState] = useState<State<T> & { source?: Read<T> }>({});
  const [round, setRound] = useState(0);

  useEffect(() => {
    let known: T | undefined;
    let isOver = false;
    let timer: number | undefined;
    const tell = (news: typeof state) => setState((old) => ({ ...old, ...news }));
    const tick = async () => {
      let news: typeof state;
      timer = window.setTimeout(() => tell({ isSlow: true }), SLOW_MS);
      try {
        known = await read(known);
        news = { data: known, problem: undefined, readAt: Date.now() / 1000, source: read };
      } catch (thrown) {
        // The server that answers next may know nothing of what this one said.
        known = undefined;
        news = { problem: Problem.from(thrown) };
      }
      if (isOver) return;
      clearTimeout(timer);
      tell({ ...news, isSlow: false });
      timer = window.setTimeout(whenVisible, news.problem ? Math.min(everyMs, LONGEST_RETRY_MS) : everyMs);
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

  const show = useCallback((data: T) => {
    setState(({ source }) => ({ source, data, readAt: Date.now() / 1000 }));
    setRound((count) => count + 1);
  }, []);
  return { ...state, isOutdated: state.source !== read, show };
}
