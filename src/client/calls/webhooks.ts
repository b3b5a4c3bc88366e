import { route } from "../address.js";
import type { Connection } from "../connection.js";
import { type Range, readList } from "../paging.js";
import type { Webhook, WebhookSecret } from "../wire/webhooks.js";

/** The calls that were given up, each known by its run's id, and the secret that signs the caller's webhooks. */
export function webhookCalls(server: Connection) {
  return {
    list: (range: Range = {}): Promise<Webhook[]> =>
      readList<Webhook>(server, "GET", "/runs/webhooks", range, { id: "run_id" }),
    resend: (runId: string): Promise<Webhook> => server.json("POST", route`/runs/webhooks/${runId}/resend`),
    delete: (runId: string): Promise<void> => server.send("DELETE", route`/runs/webhooks/${runId}`),
    secret: (): Promise<WebhookSecret> => server.json("GET", "/runs/webhooks/secret"),
    rotate: (overlap_seconds?: number): Promise<WebhookSecret> =>
      server.json("POST", "/runs/webhooks/secret/rotate", { overlap_seconds }),
  };
}
