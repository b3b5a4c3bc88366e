export { sandboxConformance } from "./sandbox-conformance.js";
export {
  type Script,
  type ScriptedModel,
  type ScriptedModelOptions,
  type ScriptedReply,
  type ScriptedRequest,
  startScriptedModel,
} from "./scripted-model.js";
export { type ConformanceCase, storeConformance } from "./store-conformance.js";
