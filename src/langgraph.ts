// `tidemark/langgraph`: what needs LangGraph installed, which the main entry does not.
export {
  type EmbeddedClient,
  TidemarkSaver,
  type TidemarkSaverOptions,
} from "./executors/graph/saver/tidemark-saver.js";
