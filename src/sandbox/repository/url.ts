// Which repositories a server may fetch from. The configuration's URL and every submodule's pass through here.
import { isLoopback } from "../../platform/config/loopback.js";

export const FULL_SHA = /^[0-9a-f]{40}$/i;

/** What `git check-ref-format --branch` accepts, and nothing that could pass for an option. */
export function isBranchName(name: string): boolean {
  const forbidden = /[\p{Cc}\p{Surrogate} ~^:?*[\\]|\.\.|@\{|\/\/|(^|\/)\.|\.lock(\/|$)|^[-/]|[/.]$|^(@|HEAD)$/u;
  return name.length > 0 && name.length <= 200 && !forbidden.test(name);
}

type CheckedUrl = { url: string; problem?: undefined } | { problem: string };

/** Gives a URL its one spelling, or says why it is refused. A refusal never repeats a URL, which may hold a secret. */
export function checkRepositoryUrl(given: string, allowedHosts: readonly string[]): CheckedUrl {
  const text = given.trim().replace(/^(?=(www\.)?github\.com\/)/i, "https://");
  if (/^((git\+)?ssh:\/\/|[\w.-]+@[\w.-]+:)/i.test(text)) {
    return { problem: "SSH is not supported. Use the HTTPS URL, and GITHUB_READ_TOKEN if the repository is private." };
  }
  if (!/^(https?|file):\/\//i.test(text) || !URL.canParse(text)) {
    return { problem: "it must look like https://github.com/owner/name, or file:///path for a local repository." };
  }
  const url = new URL(text);
  if (url.username || url.password) return { problem: "it must not hold credentials. Set GITHUB_READ_TOKEN instead." };
  if (url.search || url.hash) return { problem: "it must not have a query or a fragment." };
  const path = url.pathname.replace(/\/+$/, "");
  if (url.protocol === "file:")
    return url.host ? { problem: "a file URL has three slashes." } : { url: `file://${path}` };

  const { protocol, host, hostname } = url;
  if (protocol === "http:" && !isLoopback(hostname)) return { problem: "it must use https." };
  if (host === "github.com" || host === "www.github.com") {
    const [, name] = /^(\/[\w.-]+\/[\w.-]+?)(\.git)?$/.exec(path) ?? [];
    if (name) return { url: `https://github.com${name}` };
    return { problem: "it must be https://github.com/owner/name, with nothing after. Give a branch as `branch`." };
  }
  if (allowedHosts.some((allowed) => [host, hostname].includes(allowed.toLowerCase())))
    return { url: url.origin + path };
  return { problem: `${host} is not github.com, and is not listed in repository.allowedHosts.` };
}

/** Whether two checked URLs name one repository. Other servers may need the `.git`, so it is kept and ignored here. */
export function sameRepository(a: string, b: string): boolean {
  const key = (url: string): string =>
    (url.startsWith("https://github.com/") ? url.toLowerCase() : url).replace(/\/?\.git$/, "");
  return key(a) === key(b);
}
