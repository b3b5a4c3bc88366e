import { MemorySaver, type SerializerProtocol } from "@langchain/langgraph-checkpoint";

const STOCK: object = Object.getPrototypeOf(new MemorySaver().serde);

/**
 * Whether it is LangGraph's own. That one writes plain JSON as it is, and on reading changes only objects with the key
 * `lc`. It takes several times as long as `JSON` does, so a value that it would leave alone is not given to it.
 */
export function isStockSerialiser(serde: SerializerProtocol): boolean {
  return Object.getPrototypeOf(serde) === STOCK;
}
