import { token } from "./api/client";
import { fieldsOf } from "./parts/form";

export function SignIn({ onToken }: { onToken: () => void }) {
  const submit = (event: SubmitEvent) => {
    const field = fieldsOf(event);
    token.set(field("token"), field("remember") !== "");
    onToken();
  };
  return (
    <form class="panel sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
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
      {token.get() && (
        <p class="notice bad" role="alert">
          The server did not take that token.
        </p>
      )}
      <button class="primary">Sign in</button>
    </form>
  );
}
