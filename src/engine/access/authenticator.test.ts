import { Auth } from "@langchain/langgraph-sdk/auth";
import { beforeEach, expect, test, vi } from "vitest";
import { TidemarkError } from "../../platform/errors.js";
import { FailedSignIns } from "../limits/failed-sign-ins.js";
import { Authenticator } from "./authenticator.js";
import { Handlers } from "./handlers.js";

const userOf = (identity: string) => ({ identity, groups: [], roles: [], source: "key" });
const keyOwner = (key: string) => (key.startsWith("key-") ? userOf(key.slice(4)) : undefined);

/** Three failures are allowed. Gives who signed in, or the refusal's name. */
function door(methods = {}) {
  const authenticator = new Authenticator({ keyOwner, ...methods }, new FailedSignIns({ failedSignInsPerMinute: 3 }));
  return (bearer: string, key: string) =>
    authenticator
      .signIn({
        url: "http://127.0.0.1/me",
        method: "GET",
        address: "office",
        headers: new Headers({ authorization: `Bearer ${bearer}`, "x-api-key": key }),
      })
      .then(
        ({ user }) => user.identity,
        ({ name }) => name,
      );
}

beforeEach(() => void vi.spyOn(performance, "now").mockReturnValue(1000));

test("a key's holder cannot guess at other keys in the second header", async () => {
  const signIn = door();
  for (const guess of ["a", "b", "c"]) expect(await signIn(guess, "key-ada")).toBe("ada");
  expect(await signIn("key-bob", "key-ada")).toBe("TooManyFailedSignIns");
  expect(await signIn("a", "key-ada")).toBe("ada");
});

test("a token gets in past the limit, and the key beside it is never looked at", async () => {
  const jwt = { recognises: (text: string) => text === "token", verify: async () => ({ user: userOf("dana") }) };
  const signIn = door({ jwt });
  for (const guess of ["a", "b", "c", "key-bob", "key-bob"]) expect(await signIn(guess, "token")).toBe("dana");
});

test("a handler's own credentials are no guesses, and a stray key beside them counts once", async () => {
  const auth = new Auth().authenticate(({ headers }) => headers.get("authorization").replace("Bearer pass-", ""));
  const signIn = door({ handlers: await Handlers.load(auth, ".", undefined) });
  for (const name of ["ada", "bob", "cleo", "dev"]) expect(await signIn(`pass-${name}`, "stray")).toBe(name);
  for (const guess of ["a", "b"]) expect(await signIn("pass-ada", guess)).toBe("ada");
  expect(await signIn("pass-ada", "key-bob")).toBe("TooManyFailedSignIns");
});

test("a handler that reads its header from a copy is never thought to have passed it over", async () => {
  const auth = new Auth().authenticate(({ headers }) => Object.fromEntries(headers).authorization.slice(12));
  const signIn = door({ handlers: await Handlers.load(auth, ".", undefined) });
  for (const name of ["ada", "bob", "cleo", "dev", "eve"]) expect(await signIn(`pass-${name}`, "")).toBe(name);
});

test("guesses count while the issuer of the token beside them is out of reach", async () => {
  const verify = () => Promise.reject(new TidemarkError("IssuerDown", "unavailable", ""));
  const signIn = door({ jwt: { recognises: (text: string) => text === "token", verify } });
  for (const guess of ["a", "b", "c", "key-bob"]) expect(await signIn(guess, "token")).toBe("IssuerDown");
});
