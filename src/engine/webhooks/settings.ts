import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { HOST_ENTRY_ADVICE, parseHostEntry } from "../../sandbox/network/host-list.js";

export interface WebhooksConfig {
  /** With `false`, a run that names a webhook is refused. */
  enabled?: boolean;
  /** Addresses that may be called though they are not public, such as `"10.0.0.5:8080"` or `"localhost:3000"`. */
  allow?: string[];
  /** The delay before each further try. The default is `[1, 5, 30, 120, 600, 1800, 3600]`. */
  retrySeconds?: number[];
  /** How long one try may take. The default is 10. */
  timeoutSeconds?: number;
  /** How long a call that was given up can be sent again. The default is 30. */
  keepDays?: number;
  /** The variable that holds a `whsec_` secret to sign every user's calls with. By default each user has their own. */
  secretVariable?: string;
}

export const webhooks = section({
  enabled: z.boolean().default(true),
  allow: z.array(z.string().refine(parseHostEntry, HOST_ENTRY_ADVICE)).default([]),
  retrySeconds: z.array(z.number().min(0).max(86_400)).max(100).default([1, 5, 30, 120, 600, 1800, 3600]),
  timeoutSeconds: z.number().positive().max(300).default(10),
  keepDays: z.number().min(0).max(3650).default(30),
  secretVariable: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "must be a variable's name in capitals, and not the secret itself.")
    .optional(),
}).prefault({});

export type WebhookSettings = z.output<typeof webhooks>;
