import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface ProxiedRequest {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface ProxiedReply {
  status: number;
  headers?: IncomingHttpHeaders;
  body?: Buffer | string;
}

export interface Exchange extends ProxiedRequest {
  /** Sends the request on, with any changes. */
  forward(changes?: Partial<ProxiedRequest>): Promise<Required<ProxiedReply>>;
  /** For a rule that answers, or fails to, by itself. */
  response: ServerResponse;
}

/** Returns the reply, or nothing once it has taken over `response`. */
export type ProxyRule = (exchange: Exchange) => ProxiedReply | undefined | Promise<ProxiedReply | undefined>;

export interface FaultProxy {
  url: string;
  requests: ProxiedRequest[];
  rule: ProxyRule;
  close(): void;
}

/** An HTTP proxy that misbehaves on request. It keeps the Host header, so signed requests stay valid. */
export async function startProxy(target: string): Promise<FaultProxy> {
  const server = createServer(async (incoming, response) => {
    try {
      const { method = "", url = "", headers } = incoming;
      const received = { method, url, headers, body: await buffer(incoming) };
      proxy.requests.push(received);
      const reply = await proxy.rule({
        ...received,
        response,
        forward: (changes) => send(target, { ...received, ...changes }),
      });
      if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy: FaultProxy = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    rule: ({ forward }) => forward(),
    close: () => server.close().closeAllConnections(),
  };
  return proxy;
}

async function send(target: string, { method, url, headers, body }: ProxiedRequest): Promise<Required<ProxiedReply>> {
  const [reply] = await once(request(target, { path: url, method, headers, agent: false }).end(body), "response");
  return { status: reply.statusCode, headers: reply.headers, body: await buffer(reply) };
}
