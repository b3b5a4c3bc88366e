import { ReadableStream } from "node:stream/web";

/** The rest of a longer reply waits at the provider. */
const MAX_HELD_BYTES = 16 * 1024 ** 2;

/**
 * Gives the model's reply, or its failure, only after `released`, and rejects if that does. The reply is read meanwhile,
 * so the provider is not kept waiting and the tokens are counted even if nobody ever gets it.
 */
export async function holdReply(asked: Promise<Response>, released: Promise<void>): Promise<Response> {
  const reply = asked.then((response) => readAhead(response, released));
  reply.catch(() => {});
  await released;
  return reply;
}

async function readAhead(response: Response, until: Promise<void>): Promise<Response> {
  if (!response.body) return response;
  const chunks = response.body.values();
  const held: Uint8Array[] = [];
  let next = chunks.next();
  for (let bytes = 0; bytes < MAX_HELD_BYTES; next = chunks.next()) {
    // A connection that breaks does so for the reader too, after all that came before.
    const read = await Promise.race([until, next]).catch(() => {});
    if (!read || read.done) break;
    held.push(read.value);
    bytes += read.value.length;
  }
  next.catch(() => {});
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield* held.splice(0);
    const read = await next;
    if (read.done) return;
    yield read.value;
    yield* chunks;
  }
  return new Response(ReadableStream.from(whole()), response);
}
