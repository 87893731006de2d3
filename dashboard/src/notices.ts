/** Messages that stay above every view until the user dismisses them. */

import type { Tone } from "./health";
import { Store } from "./store";

export interface Notice {
  tone: Tone;
  subject: string;
  text: string;
}

export const notices = new Store<Notice[]>([]);

/** Gives a way to withdraw it. It takes the place of one that says the same. */
export function announce(tone: Tone, subject: string, text: string): () => void {
  const notice = { tone, subject, text };
  notices.set([...notices.value.filter((old) => old.subject !== subject || old.text !== text), notice]);
  return () => dismiss(notice);
}

export function dismiss(notice: Notice): void {
  notices.set(notices.value.filter((other) => other !== notice));
}
