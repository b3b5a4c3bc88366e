import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { CHROMIUM, commandPath } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "../support/environment.js";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** It can look up no name, so it reaches nothing but loopback. */
export function launchBrowser(): Promise<Browser> {
  return chromium.launch({
    executablePath: commandPath("chromium", CHROMIUM),
    // Under libfaketime its threads spin.
    env: cleanEnvironment({ LD_PRELOAD: undefined }) as Record<string, string>,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}

/** `faults` collects uncaught errors, breaches of the content security policy and requests for other places. */
export async function openPage(browser: Browser, url: string, options?: BrowserContextOptions) {
  // With no graphics card, drawing a spinner takes much of a core.
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, reducedMotion: "reduce", ...options });
  const faults: string[] = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => {
    const own = [url, `blob:${new URL(url).origin}/`].some((start) => request.url().startsWith(start));
    if (!own) faults.push(`Asked for ${request.url()}`);
  });
  return { page, faults };
}

/** What axe finds wrong with the page, and whether it is wider than its window. */
export async function accessibilityProblems(page: Page): Promise<string[]> {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(AXE);
  return page.evaluate(`axe.run({ preload: false, resultTypes: ["violations"] }).then(({ violations }) => [
    ...violations.map(({ id, nodes }) => id + ": " + nodes[0].html + " " + nodes[0].failureSummary),
    ...(document.documentElement.scrollWidth > innerWidth ? ["The page scrolls sideways."] : []),
  ])`);
}
