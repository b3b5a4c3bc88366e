import { expect, test } from "vitest";
import { parseConfig } from "../../app/config/schema.js";
import { credentials } from "./tokens.js";

async function tokenFor(repository, url = repository.url) {
  const agent = { type: "command", repository: { allowedHosts: ["git.example.test"], ...repository } } as const;
  const settings = parseConfig({ agents: { a: agent } }).agents.a.repository;
  return (await credentials(settings, { GITHUB_READ_TOKEN: "github", OTHER: "other" }, false)(url))?.token;
}

test("GitHub's token is for GitHub, and another host needs a variable of its own", async () => {
  const [github, other] = ["https://github.com/a/b", "https://git.example.test/a/b"];
  expect(await tokenFor({ url: github })).toBe("github");
  expect(await tokenFor({ url: github }, other)).toBeUndefined();
  expect(await tokenFor({ url: other })).toBeUndefined();
  expect(await tokenFor({ url: other, tokenVariable: "OTHER" })).toBe("other");
});

test("what a token function throws is not shown", async () => {
  const failing = tokenFor({ url: "https://github.com/a/b", token: () => Promise.reject(new Error("hunter2")) });
  await expect(failing).rejects.toMatchObject({
    name: "RepositoryDenied",
    message: expect.not.stringContaining("hunter2"),
  });
});
