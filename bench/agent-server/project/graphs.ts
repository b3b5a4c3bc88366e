import { AIMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { kilobyte } from "./text.js";

const add = ({ n }: { n: number }) => ({ n: n + 1 });

export const three = new StateGraph(Annotation.Root({ n: Annotation<number> }))
  .addSequence({ a: add, b: add, c: add })
  .addEdge("__start__", "a")
  .compile();

export const chat = new StateGraph(MessagesAnnotation)
  .addNode("reply", ({ messages }) => ({ messages: [new AIMessage(kilobyte(messages.length))] }))
  .addEdge("__start__", "reply")
  .compile();
