import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError, request } from "../api/http";
import { queryClient } from "../api/queries";
import { setKey, useSession } from "../api/session";
import { Problem } from "../ui/states";
import { Logo } from "./header";
import { usePageTitle } from "./location";

async function signIn(key: string): Promise<void> {
  if (/[^ -~]/.test(key)) throw new Error("A key or token has only ASCII letters, digits and punctuation.");
  await request("/assistants/search", { body: { limit: 1 } }, key).catch((error: unknown) => {
    const status = error instanceof ApiError ? error.status : 0;
    // With a 403 or a 404 the server knows the caller, and each page says what is closed to them.
    if (status === 401) throw new Error("The server did not accept that key or token.");
    if (status !== 403 && status !== 404) throw error;
  });
  queryClient.removeQueries();
  setKey(key);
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
