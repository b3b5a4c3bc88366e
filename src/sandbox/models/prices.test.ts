import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { TOKEN_KINDS } from "../../client/wire/usage-terms.js";
import { CLAUDE_PROVIDERS } from "./claude.js";
import { spellModel } from "./claude-ids.js";
import { prices as setting } from "./price-settings.js";
import { Prices } from "./prices.js";
import { readClaudeUsage, readOpenAIUsage } from "./reported-usage.js";
import { TokenMeter } from "./token-meter.js";
import { NO_TOKENS } from "./tokens.js";

const MILLION = 1_000_000;
const listed = new Prices();
const cost = (model: string, use: object, prices = listed) => prices.costOf({ ...NO_TOKENS, model, ...use });

/** What the ledger is told of a request whose response has these events. */
function metered(readUsage, events: object[], model = "claude-sonnet-5-5") {
  const records = [];
  const account = { record: (request) => records.push(request), settle: async () => {} };
  const meter = new TokenMeter(account, { model, reply: true }, readUsage, () => ({ ...NO_TOKENS, input_tokens: 7 }));
  for (const event of events) meter.read(event);
  meter.finish();
  return records.at(-1);
}

test("each model that the installed Anthropic SDK names has a price, under every provider's id", () => {
  const folder = dirname(createRequire(import.meta.url).resolve("@anthropic-ai/sdk"));
  const types = readFileSync(join(folder, "resources/messages/messages.d.ts"), "utf8");
  const models = /type Model = .*/.exec(types)[0].match(/claude-[\w-]+/g);
  const ids = models.flatMap((id) => CLAUDE_PROVIDERS.map((provider) => spellModel(id, provider)));
  expect(ids.filter((id) => !listed.of(id))).toEqual([]);
});

test("a long request is priced whole at the higher rate, and its cached tokens count towards its length", () => {
  expect(cost("gpt-6.3-astra", { input_tokens: 272_000, output_tokens: MILLION })).toBeCloseTo(2.176 + 40);
  const long = { input_tokens: 1, cache_read_input_tokens: MILLION, output_tokens: MILLION };
  expect(cost("openai/gpt-6.3-astra", long)).toBeCloseTo(0.8 + 60);
});

test("configured prices win, by a provider's id before the plain name, and a missing one is not 0", () => {
  const regional = "eu.anthropic.claude-opus-5";
  const prices = new Prices(
    setting.parse({ "claude-opus-5": { input: 1, output: 2 }, [regional]: { input: 3, output: 4 }, ours: "gpt-6-sol" }),
  );
  const input = (model: string) => cost(model, { input_tokens: 100_000 }, prices);
  expect([regional, "us.anthropic.claude-opus-5", "ours", "constructor"].map(input)).toEqual([0.3, 0.1, 0.2, null]);
  expect(cost(regional, { input_tokens: 1, cache_read_input_tokens: 1 }, prices)).toBeNull();
  for (const wrong of [{ a: "b" }, { a: "a" }, { a: { input: 1 } }, { a: { input: -1, output: 1 } }])
    expect(setting.safeParse(wrong).success).toBe(false);
});

test("the hour's cache, web searches and an adviser are priced, and a tier has a price only if it is given one", () => {
  const opening = { cache_creation_input_tokens: 2 * MILLION, cache_creation: { ephemeral_1h_input_tokens: MILLION } };
  const adviser = { type: "advisor_message", model: "claude-opus-5", output_tokens: MILLION };
  const ending = { server_tool_use: { web_search_requests: 3 }, iterations: [{ type: "message" }, adviser] };
  const { uses } = metered(readClaudeUsage, [{ message: { usage: opening } }, { usage: ending }]);
  expect(uses.map((use) => listed.costOf(use))).toEqual([2.5 + 4 + 0.03, 25]);

  const response = { service_tier: "priority", usage: { input_tokens: 1000 } };
  const [fast] = metered(readOpenAIUsage, [{ response }], "gpt-6-sol").uses;
  expect([listed.costOf(fast), new Prices({ "gpt-6-sol:priority": { input: 4, output: 20 } }).costOf(fast)]).toEqual([
    null,
    0.004,
  ]);
});

test("a stream that held only an error is free, and a reply with no count is estimated", () => {
  expect(metered(readClaudeUsage, [{ type: "error" }])).toMatchObject({ uses: [NO_TOKENS], reply: false });
  expect(metered(readOpenAIUsage, [{ delta: "12345678" }, { type: "response.completed" }])).toMatchObject({
    uses: [{ input_tokens: 7, output_tokens: 2 }],
    basis: "estimated",
    reply: true,
  });
});

test("whatever a provider sends, the counts are whole numbers and the cost is finite", () => {
  const keys = [...TOKEN_KINDS, "iterations", "cache_creation", "input_tokens_details", "cached_tokens", "type"];
  const usage = fc.object({ key: fc.constantFrom(...keys), maxDepth: 2 });
  const event = fc.oneof(
    fc.record({ usage }),
    fc.record({ message: fc.record({ usage }) }),
    fc.record({ delta: fc.jsonValue() }),
  );
  const property = fc.property(fc.constantFrom(readClaudeUsage, readOpenAIUsage), fc.array(event), (read, events) => {
    for (const use of metered(read, events).uses) {
      expect(TOKEN_KINDS.every((kind) => Number.isSafeInteger(use[kind]) && use[kind] >= 0)).toBe(true);
      expect(Number.isFinite(listed.costOf(use))).toBe(true);
    }
  });
  fc.assert(property, { seed: 16, numRuns: 200 });
});
