import { afterAll, expect, onTestFinished, test } from "vitest";
import { queryOnce } from "../support/postgres.js";
import { GRAPHS, killServers, Server, sharedStorage } from "../support/server.js";
import { launchBrowser, openPage } from "./browser.js";
import { userOf } from "./user.js";

afterAll(killServers);

test("every product and assistant is listed, also beyond the largest page", async () => {
  const { args, databaseUrl } = await sharedStorage();
  const config = { graphs: { echo: `${GRAPHS}:echo` }, company: true };
  const [server, browser] = await Promise.all([Server.start(config, { args }), launchBrowser()]);
  onTestFinished(() => browser.close());
  await server.fetch("/company/products", { json: { id: "shop" } });
  await server.client.assistants.create({ graphId: "echo", name: "copied" });
  await queryOnce(
    databaseUrl,
    `INSERT INTO tidemark.products (owner, product_id, name, purpose, status_note)
       SELECT owner, product_id || n, name, purpose, status_note FROM tidemark.products, generate_series(1, 1000) n;
     INSERT INTO tidemark.assistants (assistant_id, owner, graph_id, name, metadata, settings)
       SELECT gen_random_uuid(), owner, graph_id, name, metadata, settings
       FROM tidemark.assistants, generate_series(1, 1000) WHERE name = 'copied'`,
  );

  const { page, faults } = await openPage(browser, server.url);
  const user = userOf(page, `${server.url}/`);
  await user.open("/products");
  await user.sees("No tasks");
  expect(await page.locator(".tiles > li").count()).toBe(1001);
  await user.open("/threads/new");
  await user.sees("copied");
  expect(await page.locator(".agents label", { hasText: "copied" }).count()).toBe(1001);
  expect(faults).toEqual([]);
});
