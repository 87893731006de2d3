/** The token that each call shows, and signing out. */

import { Store } from "../store";

const KEY = "isobar.token";
const signOuts = new BroadcastChannel("isobar.sign-out");

/** Set when the server refuses any call for its token. */
export const needsSignIn = new Store(false);

export const token = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  set(value: string, remember: boolean) {
    sessionStorage.removeItem(KEY);
    localStorage.removeItem(KEY);
    (remember ? localStorage : sessionStorage).setItem(KEY, value);
  },
};

/** Every tab forgets the token and its drafts. */
export function signOut(): void {
  signOuts.postMessage(null);
  leave();
}

function leave(): void {
  localStorage.removeItem(KEY);
  sessionStorage.clear();
  location.reload();
}

signOuts.onmessage = leave;
