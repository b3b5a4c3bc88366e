import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { type Written, writtenAs } from "../../platform/config/written.js";
import { HOST_ENTRY_ADVICE, parseHostEntry } from "../../sandbox/network/host-list.js";

const webhooksSection = section({
  /** With `false`, a run that names a webhook is refused. */
  enabled: z.boolean().default(true),
  /** Addresses that may be called though they are not public, such as `"10.0.0.5:8080"` or `"localhost:3000"`. */
  allow: z.array(z.string().refine(parseHostEntry, HOST_ENTRY_ADVICE)).default([]),
  /** The delay before each further try. The default is `[1, 5, 30, 120, 600, 1800, 3600]`. */
  retrySeconds: z.array(z.number().min(0).max(86_400)).max(100).default([1, 5, 30, 120, 600, 1800, 3600]),
  /** How long one try may take. The default is 10. */
  timeoutSeconds: z.number().positive().max(300).default(10),
  /** How long a call that was given up can be sent again. The default is 30. */
  keepDays: z.number().min(0).max(3650).default(30),
  /** The variable that holds a `whsec_` secret to sign every user's calls with. By default each user has their own. */
  secretVariable: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "must be a variable's name in capitals, and not the secret itself.")
    .optional(),
});

export interface WebhooksConfig extends Written<typeof webhooksSection> {}
export interface WebhookSettings extends z.output<typeof webhooksSection> {}

export const webhooks = writtenAs<WebhooksConfig, WebhookSettings>(webhooksSection).prefault({});
