import { marker, TYPED_ARRAYS } from "./markers.js";

const TYPED_ARRAY_NAMES = new Map<object, string>(
  Object.entries(TYPED_ARRAYS).map(([name, { prototype }]) => [prototype, name]),
);

function base64Of({ buffer, byteOffset, byteLength }: ArrayBufferView): string {
  return Buffer.from(buffer, byteOffset, byteLength).toString("base64");
}

/** The marker of a built-in object that holds no other values. An instance of a subclass has none. */
export function builtInMarker(value: object, prototype: object): object | undefined {
  if (prototype === URL.prototype) return marker("URL", String(value));
  if (prototype === RegExp.prototype) return marker("RegExp", [(value as RegExp).source, (value as RegExp).flags]);
  if (prototype === Buffer.prototype) return marker("Buffer", base64Of(value as Buffer));
  if (prototype === ArrayBuffer.prototype) return marker("ArrayBuffer", base64Of(new DataView(value as ArrayBuffer)));
  const name = TYPED_ARRAY_NAMES.get(prototype);
  return name ? marker("TypedArray", [name, base64Of(value as ArrayBufferView)]) : undefined;
}
