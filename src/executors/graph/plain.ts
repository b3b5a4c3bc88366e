interface LangChainMessage {
  toDict(): { type: string; data: object };
}

function isMessage(value: unknown): value is LangChainMessage {
  const candidate = value as { toDict?: unknown; getType?: unknown } | null | undefined;
  return typeof candidate?.toDict === "function" && typeof candidate.getType === "function";
}

/** A graph's value as plain JSON, with messages in the flat form that clients read. */
export function toPlain(value: unknown): unknown {
  const json = JSON.stringify(value, function (this: Record<string, unknown>, key, serialised) {
    const original = this[key];
    if (!isMessage(original)) return typeof serialised === "bigint" ? String(serialised) : serialised;
    const { type, data } = original.toDict();
    return { ...data, type };
  });
  return JSON.parse(json ?? "null");
}
