/** About the length of a value's JSON. It stops counting once that is over `limit`, so a large value costs no more. */
export function jsonLength(value: unknown, limit: number): number {
  if (typeof value !== "object" || value === null) return String(value).length + 2;
  let length = 2;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && length <= limit; index++) {
      length += 1 + jsonLength(value[index], limit - length);
    }
    return length;
  }
  for (const key in value) {
    if (length > limit) break;
    length += key.length + 4 + jsonLength(value[key as never], limit - length);
  }
  return length;
}
