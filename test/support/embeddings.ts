const TOPICS = [/cat|dog|pet/gi, /pizza|soup|food/gi, /train|flight|travel/gi];

export const DIMS = TOPICS.length;

/** A stand-in for an embedding model: each dimension counts the words of one topic. */
export function embed(texts: string[]): number[][] {
  if (texts.includes("break")) throw new Error("The model is down.");
  return texts.map((text) => (text === "short" ? [1] : TOPICS.map((topic) => text.match(topic)?.length ?? 0)));
}
