// What somebody sees who runs `npm start` and opens the address.
import { fileURLToPath } from "node:url";
import type { Browser, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { killServers, Server } from "../support/server.js";
import { accessibilityProblems, launchBrowser, openPage } from "./browser.js";
import { userOf } from "./user.js";

let server: Server;
let browser: Browser;
let page: Page;
let faults: string[];
let user: ReturnType<typeof userOf>;

beforeAll(async () => {
  const config = fileURLToPath(new URL("../../examples/quickstart/tidemark.config.ts", import.meta.url));
  [server, browser] = await Promise.all([Server.on("postgres", config), launchBrowser()]);
  ({ page, faults } = await openPage(browser, server.url));
  user = userOf(page, `${server.url}/`);
});
afterAll(async () => {
  await browser?.close();
  killServers();
});
afterEach(() => expect(faults.splice(0)).toEqual([]));

const accessible = async () => expect(await accessibilityProblems(page)).toEqual([]);

test("the first page leads to a turn of the demo agent, with its tool call, cost and changes", async () => {
  await user.open("/");
  await user.sees("Runs each message as a shell script");
  await accessible();
  await user.follow(/^demo/);
  await user.send("Buy milk");
  await user.sees("That was message 1");
  await user.sees("Estimated cost");
  await page.locator("summary", { hasText: "Bash" }).click();
  await user.until(
    () => page.locator("details[open] .code").allTextContents(),
    [expect.stringContaining(">> NOTES.md"), "- Buy milk"],
  );
  await accessible();
  await user.follow("Files changed");
  expect(await page.locator(".diff-code-insert").textContent()).toBe("- Buy milk");
});

test("on a phone in the dark, the inbox shows the exact command, and edits one call and rejects another", async () => {
  const [edited, rejected] = [await server.thread(), await server.thread()];
  await Promise.all([server.turn(edited, "careful", "Ship it"), server.turn(rejected, "careful", "Hold it")]);
  await page.setViewportSize({ width: 360, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  await user.open("/approvals");
  const [first, second] = ["Ship it", "Hold it"].map((hasText) => page.getByRole("article").filter({ hasText }));
  expect(await first.locator(".code").textContent()).toBe("sh release-1.1.0.sh");
  await accessible();

  await first.getByRole("button", { name: "Edit" }).click();
  await first.getByLabel("Command").fill("echo edited > VERSION");
  await user.press("Approve with edits");
  await second.getByRole("button", { name: "Reject" }).click();
  await second.getByLabel("Reason").fill("Not on a Friday");
  await user.press("Reject the call");
  await user.sees("Nothing is waiting for you");
  const versionOf = async (thread: string) =>
    server.file(await server.ended((await server.client.runs.list(thread))[0]), "VERSION");
  expect([await versionOf(edited), await versionOf(rejected)]).toEqual(["edited\n", 404]);
  await user.follow("Decided");
  await user.sees("Not on a Friday");
  await page.setViewportSize({ width: 1280, height: 800 });
});

test("a graph asks its question, and shows its drawing and its state at each step", async () => {
  await user.open("/threads/new?agent=refunds");
  await user.send("refund 400");
  await user.sees("Refund $400?");
  await page.getByLabel("Your answer").fill("no");
  await user.press("Answer");
  await user.sees("was declined");
  await user.sees("Idle");
  await user.follow("Checkpoints");
  await user.sees("Finished");
  await user.sees("**$400** was declined");
  await page.locator(".timeline a").nth(2).click();
  await user.sees("Next: review");
  await user.sees('"approved": false');
  expect(await page.getByText("was declined").count()).toBe(0);
  expect(await page.locator(".diagram .next").textContent()).toBe("review");
  await accessible();
});

test("a routine proposes a task, which is accepted, reviewed and done, and a manager answers", async () => {
  await user.open("/products");
  await user.follow("Team handbook");
  await user.follow("Routines");
  expect(await page.locator(".routine dl time").first().getAttribute("datetime")).toMatch(/T02:00:00/);
  await user.press("Run now");
  await page.getByRole("img", { name: "Succeeded" }).waitFor();
  await accessible();
  await user.follow("Board");
  await page.getByRole("region", { name: "Backlog" }).getByRole("link", { name: "Tuesdays" }).click();
  await user.press("Accept and start");
  await user.sees("1 file changed");
  await accessible();
  await user.press("Request changes");
  await page.getByLabel("What should be different").fill("And never on Fridays");
  await user.press("Send to the agent");
  await user.sees("- And never on Fridays");
  await user.press("Mark as done");
  await user.follow("handbook");
  await page.getByRole("region", { name: "Done" }).getByText("Tuesdays").waitFor();
  await accessible();
  await user.follow("Chat with the OS Manager");
  await user.send("How are we doing?");
  await page.getByRole("columnheader", { name: "Succeeded" }).waitFor();
});

test("a product, a task and a routine are made, edited and deleted in dialogs, which keep what was typed when it is refused", async () => {
  const fill = async (fields: Record<string, string>) => {
    for (const [name, text] of Object.entries(fields)) await page.locator(`dialog [name=${name}]`).fill(text);
  };
  await user.open("/products");
  await user.press("New product");
  await fill({ id: "a shop", name: "Spare parts" });
  await user.press("Create product");
  await user.sees("an id is letters");
  await fill({ id: "shop" });
  await user.press("Create product");
  await user.follow("Spare parts");
  await user.press("New task");
  await fill({ title: "Add a cart" });
  await user.press("Create task");
  await page.getByRole("region", { name: "Backlog" }).getByText("Add a cart").waitFor();
  await user.follow("Routines");
  await user.press("New routine");
  await fill({ name: "yearly", instructions: "Count the stock", cron: "0 9 1 6 *" });
  await user.press("Create routine");
  await user.sees("0 9 1 6 *");
  await user.press("Edit this routine");
  await fill({ cron: "" });
  await user.press("Save routine");
  await page.locator(".routine dd", { hasText: "On demand" }).waitFor();
  await user.press("Edit this routine");
  await fill({ name: "stock" });
  const [{ routine_id }] = await (await server.fetch("/company/routines?product_id=shop")).json();
  await server.fetch(`/company/routines/${routine_id}`, { method: "PATCH", json: { cron: "0 9 2 6 *" } });
  await user.press("Save routine");
  await page.locator(".routine", { hasText: /^stock.*0 9 2 6 \*/ }).waitFor();
  await user.press("Delete this routine");
  await user.press("Delete routine");
  await user.sees("No routines yet");

  await user.press("Edit this product");
  await fill({ name: "Spares" });
  await server.fetch("/company/products/shop", { method: "PATCH", json: { status_note: "Written meanwhile" } });
  await user.sees("Written meanwhile");
  await accessible();
  await user.press("Save product");
  await page.getByRole("heading", { name: "Spares" }).waitFor();
  expect(await (await server.fetch("/company/products/shop")).json()).toMatchObject({
    status_note: "Written meanwhile",
  });
  await user.press("Delete this product");
  await user.press("Delete product");
  await user.sees("has tasks or routines");
  await user.press("Cancel");

  await user.follow("Board");
  await user.follow("Add a cart");
  await user.press("Edit this task");
  await fill({ description: "It holds **parts**" });
  await user.press("Save task");
  await page.locator(".markdown strong", { hasText: "parts" }).waitFor();
  await user.press("Delete this task");
  await user.press("Delete task");
  await user.press("Delete this product");
  await user.press("Delete product");
  await page.getByRole("heading", { name: "Products" }).waitFor();
  await user.until(() => page.locator(".tiles h2").allTextContents(), ["Team handbook"]);
});

test("threads are searched and filtered, and the keyboard reaches the operations", async () => {
  await server.turn(await server.thread(), "shell", "echo no disk >&2; exit 3");
  await page.emulateMedia({ colorScheme: "light" });
  const titles = () => page.locator(".rows .title").allTextContents();
  await user.open("/threads");
  await user.sees("Ship it");
  await accessible();
  await page.keyboard.press("/");
  await page.keyboard.type("MILK");
  await user.until(titles, ["Buy milk"]);
  await user.open("/threads?agent=careful");
  await user.until(async () => (await titles()).sort(), ["Hold it", "Ship it"]);
  await page.getByLabel("Status").selectOption("Failed");
  await user.sees("No threads match");

  await page.getByRole("main").focus();
  await page.keyboard.type("go");
  await user.sees("exited with code 3. no disk");
  await user.sees("0 of 10 slots busy");
  expect(await page.locator(".chart").getAttribute("aria-label")).toMatch(/ [\d.]+ KiB logical and [\d.]+ KiB stored/);
  await accessible();
  await user.press("Use the dark theme");
  await page.reload();
  await user.sees("Queue depth");
  expect(await page.evaluate("getComputedStyle(document.body).backgroundColor")).toBe("rgb(14, 19, 25)");
});
