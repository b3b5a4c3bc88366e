import { ConfigurationError, messageOf, TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";

/** Reads the model's last message, and throws unless it is JSON that fits. */
export type OutputReader = (answer: string) => unknown;

/** Codex hands the schema to the provider and checks nothing itself, and not every provider holds a model to it. */
export async function compileOutputSchema({ $schema, ...schema }: JsonObject): Promise<OutputReader> {
  const older = /draft-0\d/.test(String($schema));
  const Validator = older ? (await import("ajv")).default.Ajv : (await import("ajv/dist/2020.js")).default.Ajv2020;
  const ajv = new Validator({ strict: false, validateFormats: false });
  let fits: ReturnType<typeof ajv.compile>;
  try {
    fits = ajv.compile(schema);
  } catch (error) {
    throw new ConfigurationError(`outputSchema is not a valid JSON Schema: ${messageOf(error)}`);
  }
  const refuse = (problem: string): TidemarkError =>
    new TidemarkError(
      "InvalidStructuredResponse",
      "failed",
      `The agent's answer does not fit outputSchema: ${problem}.`,
    );
  return (answer) => {
    let value: unknown;
    try {
      value = JSON.parse(answer);
    } catch {
      throw refuse(`it is not JSON, and begins ${JSON.stringify(answer.slice(0, 200))}`);
    }
    if (!fits(value)) throw refuse(ajv.errorsText(fits.errors, { dataVar: "answer" }));
    return value;
  };
}
