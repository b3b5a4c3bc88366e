import { Annotation, StateGraph } from "@langchain/langgraph";

const looking = new StateGraph(Annotation.Root({ seen: Annotation }))
  .addNode("look", async (_, { configurable, store }) => {
    const { user_id, langgraph_auth_user_id: id, langgraph_auth_permissions: permissions } = configurable;
    const { identity, display_name, company, roles } = configurable.langgraph_auth_user;
    const remembered = (await store.get([company ?? identity], "note"))?.value;
    return { seen: { user_id, id, permissions, identity, display_name, company, roles, remembered } };
  })
  .addEdge("__start__", "look");

export const look = looking.compile();
/** For a stateless run the peer takes the checkpointer off the graph itself, and so off every other run of it. */
export const stateless = looking.compile();
