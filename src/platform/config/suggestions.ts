// Schemas whose errors say what was probably meant.
import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";

/** The one of `known`, which is not empty, that `given` looks like a misspelling of. */
export function nearest(given: unknown, known: readonly string[]): string | undefined {
  const lower = known.map((name) => name.toLowerCase());
  const text = typeof given === "string" ? given.slice(0, 100).toLowerCase().replace(/[-_]/g, "") : "";
  const near = lower.find((name) => text.length > 2 && name.startsWith(text)) ?? closest(text, lower);
  const close = text !== "" && (near.startsWith(text) || distance(text, near) <= Math.max(2, near.length / 3));
  return close ? known[lower.indexOf(near)] : undefined;
}

export function suggest(given: unknown, known: readonly string[]): string {
  const meant = nearest(given, known);
  return meant ? `Did you mean "${meant}"?` : `Use one of: ${known.join(", ")}.`;
}

/** An object that refuses unknown keys. Each is reported with its own path. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.map((key) => `unknown setting. ${suggest(key, Object.keys(shape))}`).join("\n")
        : undefined,
  });
}

export function choice<const Values extends readonly string[]>(
  values: Values,
): z.ZodEnum<z.core.util.ToEnum<Values[number]>> {
  return z.enum(values, { error: ({ input }) => `${JSON.stringify(input)} is not known. ${suggest(input, values)}` });
}

export interface Problem {
  path: PropertyKey[];
  message: string;
}

/** Each unknown key is a problem of its own. */
export function listIssues({ issues }: z.ZodError): Problem[] {
  return issues.flatMap((issue) => {
    const { path, message } = issue;
    if (issue.code === "invalid_key") return [{ path, message: issue.issues[0]?.message ?? message }];
    if (issue.code !== "unrecognized_keys") return [{ path, message }];
    return issue.keys.map((key, index) => ({ path: [...path, key], message: message.split("\n")[index] ?? "" }));
  });
}

/** One line for each problem, starting with its path. */
export function describeIssues(error: z.ZodError, whole: string): string[] {
  return listIssues(error).map(({ path, message }) => `${z.core.toDotPath(path) || whole}: ${message}`);
}
