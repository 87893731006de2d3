import { useState } from "preact/hooks";
import { useAction } from "./api/action";
import { call } from "./api/client";
import { needsSignIn, token } from "./api/token";
import { fieldsOf } from "./parts/form";
import { Refusal } from "./parts/Panel";

export function SignIn() {
  const [hasExpired, setExpired] = useState(token.get() !== null);
  const checking = useAction();
  const submit = (event: SubmitEvent) => {
    const field = fieldsOf(event);
    token.set(field("token"), field("remember") !== "");
    setExpired(false);
    checking.run(
      () => call("GET", "overview"),
      () => needsSignIn.set(false),
    );
  };
  return (
    <form class="panel sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
      {hasExpired && (
        <p class="notice warn" role="alert">
          The server no longer takes your token. Its jobs are not affected, and your drafts are kept.
        </p>
      )}
      <label>
        Token
        <input
          name="token"
          type="password"
          autocomplete="current-password"
          pattern="\s*[!-~]+\s*"
          required
          autofocus
        />
      </label>
      <p class="hint">The one that the server was started with, in ISOBAR_TOKEN or --token-file.</p>
      <label class="check">
        <input name="remember" type="checkbox" /> Remember it in this browser
      </label>
      <Refusal problem={checking.problem} />
      <button class="primary" aria-disabled={checking.isBusy}>
        Sign in
      </button>
    </form>
  );
}
