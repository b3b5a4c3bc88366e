// LangChain's classes are known by name, since a project may have a copy of LangChain of its own.

const MESSAGE_CLASS = /^langchain_core,messages,(Human|AI|System|Tool|Function|Chat|Remove)Message(Chunk)?$/;

const messageClasses = new WeakMap<object, boolean>();

export function isLangChainMessage(value: object, prototype: object): boolean {
  if (!Reflect.get(value, "lc_serializable")) return false;
  if (!messageClasses.has(prototype)) {
    messageClasses.set(prototype, MESSAGE_CLASS.test(String(Reflect.get(value, "lc_id"))));
  }
  return messageClasses.get(prototype) === true;
}

export function isDocument(value: object, prototype: object): boolean {
  return /^_?Document\d*$/.test(prototype.constructor?.name) && "pageContent" in value;
}
