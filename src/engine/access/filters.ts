// An `on` handler's filter, as the JSON that a resource's metadata must contain.
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { notHonoured } from "./refusals.js";

function isScalar(value: unknown): boolean {
  return value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
}

function required(key: string, condition: unknown): unknown {
  if (isScalar(condition)) return condition;
  const [[operator, operand] = [], ...others] = isJsonObject(condition) ? Object.entries(condition) : [];
  const members = [operand].flat();
  if (others.length === 0 && operator === "$eq" && isScalar(operand)) return operand;
  if (others.length === 0 && operator === "$contains" && members.every(isScalar)) return members;
  throw notHonoured(`its filter on ${JSON.stringify(key)} is not a plain value, one $eq or one $contains.`);
}

export function toContainment(filter: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(filter).map(([key, condition]) => [key, required(key, condition)]));
}

/** What `@>` would say of them. */
export function contains(metadata: JsonObject, filter: JsonObject): boolean {
  return Object.entries(filter).every(([key, wanted]) => {
    const found = metadata[key];
    if (!Array.isArray(wanted)) return found === wanted;
    return Array.isArray(found) && wanted.every((member) => found.includes(member));
  });
}
