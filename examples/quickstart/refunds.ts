import { Annotation, interrupt, MessagesAnnotation, StateGraph } from "@langchain/langgraph";

const LIMIT = 100;

const State = Annotation.Root({
  ...MessagesAnnotation.spec,
  amount: Annotation<number>,
  approved: Annotation<boolean>,
});

/** Pays a small refund at once, and asks a person about a large one. It uses no model. */
export const graph = new StateGraph(State)
  .addNode("read", ({ messages }) => {
    const amount = Number(/\d+/.exec(messages.at(-1)?.text ?? "")?.[0] ?? 250);
    return { amount, approved: amount <= LIMIT };
  })
  .addNode("review", ({ amount }) => ({
    approved: /^y/i.test(String(interrupt(`Refund $${amount}? Answer yes or no.`))),
  }))
  .addNode("reply", ({ amount, approved }) => ({
    messages: [{ role: "assistant", content: `The refund of **$${amount}** was ${approved ? "paid" : "declined"}.` }],
  }))
  .addEdge("__start__", "read")
  .addConditionalEdges("read", ({ approved }) => (approved ? "reply" : "review"), ["review", "reply"])
  .addEdge("review", "reply")
  .addEdge("reply", "__end__")
  .compile();
