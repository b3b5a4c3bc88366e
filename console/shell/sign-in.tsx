import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { statusOf } from "../../src/client/errors";
import { api, signedFetch } from "../api/client";
import { admit, useSession } from "../api/session";
import { Problem } from "../ui/states";
import { Logo } from "./header";
import { usePageTitle } from "./location";

/** Asks the server whose key this is. With no key, a cookie or a proxy may still say who the caller is. */
export async function identify(key: string | null): Promise<void> {
  try {
    const { users } = api.with({ fetch: (url, init) => signedFetch(url, init, key) });
    admit(key, (await users.me()).user);
  } catch (error) {
    // With a 403 or a 404 the server knows the caller, and each page says what is closed to them.
    if (![403, 404].includes(statusOf(error) ?? 0)) throw error;
    admit(key, null);
  }
}

async function signIn(key: string): Promise<void> {
  if (/[^ -~]/.test(key)) throw new Error("A key or token has only ASCII letters, digits and punctuation.");
  await identify(key).catch((error: unknown) => {
    throw statusOf(error) === 401 ? new Error("The server did not accept that key or token.") : error;
  });
}

export function SignIn(): ReactNode {
  const [text, setText] = useState("");
  const { key } = useSession();
  const attempt = useMutation({ mutationFn: signIn });
  usePageTitle("Sign in");
  return (
    <main className="sign-in">
      <Logo />
      <h1>Sign in to Tidemark</h1>
      <form
        className="box padded stack"
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate(text.trim().replace(/^bearer\s+/i, ""));
        }}
      >
        {key && attempt.isIdle && (
          <p className="flash attention">The server no longer accepts your key or token. It may have expired.</p>
        )}
        <label>
          API key or bearer token
          <input
            type="password"
            required
            autoComplete="current-password"
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
        </label>
        <Problem error={attempt.error} />
        <button type="submit" className="primary" disabled={attempt.isPending}>
          Sign in
        </button>
      </form>
      <p className="muted">It is kept in this tab until you close it, and sent only to this server.</p>
    </main>
  );
}
