import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { signIn } from "./api/sign_in";
import { useTitle } from "./lib/route";
import { Form } from "./ui/action";
import { Problem } from "./ui/layout";

export function SignInPage({ linkFailure }: { linkFailure: unknown }) {
  const [failure, setFailure] = useState<unknown>(null);
  const field = useRef<HTMLInputElement>(null);
  const error = failure ?? linkFailure;

  useTitle("Sign in");
  useLayoutEffect(() => field.current?.focus(), []);
  return (
    <main class="sign-in">
      <Form
        class="card"
        submit={(fields) => signIn({ token: String(fields.get("token")).trim() }).catch(setFailure)}
      >
        <h1 class="brand">
          <img src="console/icon.svg" alt="" />
          cellblock
        </h1>
        <label class="field">
          Token
          <input
            ref={field}
            name="token"
            type="password"
            autocomplete="current-password"
            required
          />
        </label>
        {error != null && <Problem error={error} />}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted">
          Unless it was given one, a gateway keeps its own token in{" "}
          <code>~/.local/state/cellblock/token</code>.
        </p>
      </Form>
    </main>
  );
}
