import type { Page } from "playwright-core";
import { expect } from "vitest";
import { until } from "../support/until.js";

/** The things that a person does on a page, by the names that they see. Each waits for its target. */
export function userOf(page: Page, consoleUrl: string) {
  return {
    open: (path: string) => page.goto(`${consoleUrl}#${path}`),
    sees: (text: string) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    follow: (name: string | RegExp) => page.getByRole("link", { name }).first().click(),
    press: (name: string) => page.getByRole("button", { name, exact: true }).click(),
    until: <T>(read: () => Promise<T>, wanted: T) => expect.poll(read, { timeout: 60_000 }).toEqual(wanted),
    async send(text: string) {
      const box = page.getByLabel("Message", { exact: true });
      await box.fill(text);
      await box.press("Enter");
      await until(() => box.evaluateAll((boxes, sent) => boxes.every((box) => box.value !== sent), text));
    },
  };
}
