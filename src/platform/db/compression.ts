// PostgreSQL compresses only rows of over 2 KB, and most of a thread's are shorter. Such JSON is stored as a zero byte,
// with which no JSON starts, and then raw DEFLATE. `fromBytes` reads either form.
import { deflateRawSync, inflateRawSync } from "node:zlib";

const MIN_CHARACTERS = 200;
const MAX_CHARACTERS = 2000;

/** What rows have in common. It is part of the stored format: another dictionary needs another first byte. */
const DICTIONARY = Buffer.from(
  '"command":{"resume":"config":{"configurable":{}},"stream_mode":["values"],"stream_subgraphs":false,' +
    '{"input":{"messages":[{"role":"user","content":"' +
    '{"v":{"lc":1,"type":"constructor","id":["langchain_core","messages","HumanMessage","AIMessage"],"kwargs":' +
    '{"content":"","tool_calls":[],"invalid_tool_calls":[],"additional_kwargs":{},"response_metadata":{},"id":"' +
    '","type":"ai"},"s":[[0,"{"event":"content-block-start","index":0,"content":{"type":"text","text":""},' +
    '"content-block-finish","message-finish","responseMetadata":{},"node":"","result":{"messages":"error":null' +
    '"messageId":"run-","metadata":{"tags":["graph:step:"],"name":"","ls_integration":"langgraph","thread_id":"' +
    '"langgraph_step":,"langgraph_node":"","langgraph_triggers":["branch:to:"],"langgraph_path":["__pregel_pull","' +
    '"langgraph_checkpoint_ns":"","checkpoint_ns":"","data":{"event":"message-start","role":"ai","id":"' +
    '{"namespace":[],"document":{"o":[["id",{"v":"}],["name",{"v":"}],["input",{"o":[["triggers",{"v":["branch:to:' +
    '["interrupts",{"v":[]}],["metadata",{"v":{"ls_integration":"langgraph","graph_id":"' +
    '{"o":[["values",{"o":[["messages",{"c":[",{"a":["]}]}]]}],["tasks",{"v":[{"id":"","name":"__start__",' +
    '"interrupts":[]}]}],["native",{"v":{"agent":"","configurable":{}}}]]}' +
    '{"checkpoint":{"v":{"v":4,"ts":"20Z","channel_versions":{"__start__":,"messages":,"branch:to:' +
    '"versions_seen":{"__input__":{},"__start__":{"__start__":}}}},"metadata":["json",{"v":{"run_id":"","graph_id":"' +
    '","assistant_id":"","created_by":"system","run_attempt":1,"source":"loop","step":,"parents":{}}}],' +
    '"channels":[["messages",["json",{"c":["]}]],["__pregel_tasks",["json",{"v":[]}]],["branch:to:",["json",{"v":null}]]]}',
);
/** A small window and little memory make a short call much cheaper. */
const OPTIONS = { dictionary: DICTIONARY, windowBits: 12, memLevel: 4, chunkSize: 2048 };

/** JSON as a text parameter, which `compressedBody` turns into a `bytea`. */
export function compress(json: string): string {
  if (json.length < MIN_CHARACTERS || json.length > MAX_CHARACTERS) return json;
  return `~${Buffer.concat([Buffer.of(0), deflateRawSync(json, OPTIONS)]).toString("base64")}`;
}

/** SQL for the bytes to store, given SQL for what `compress` returned. */
export function compressedBody(text: string): string {
  return `CASE WHEN starts_with(${text}, '~') THEN decode(substr(${text}, 2), 'base64') ELSE convert_to(${text}, 'UTF8') END`;
}

/** The JSON in a stored body, compressed or not. */
export function decompress(bytes: Uint8Array): string {
  const body = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  return (body[0] === 0 ? inflateRawSync(body.subarray(1), OPTIONS) : body).toString();
}
