// `tidemark/langgraph`: what needs LangGraph installed, which the main entry does not.
export {
  type EmbeddedClient,
  TidemarkSaver,
  type TidemarkSaverOptions,
} from "./agents/graph/saver/tidemark-saver.js";
