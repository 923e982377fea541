// These files run in a project that has the packed package. tests/test_sdk_typescript.py sets it up.

import { once } from "node:events";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import { dirname, join, resolve } from "node:path";

export const row = (...values) => ({ x: { data: Float32Array.from(values), shape: [1, values.length] } });

export async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** A new folder that holds files by their paths. */
export function folderOf(files) {
  const folder = mkdtempSync(resolve("folder-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** Passes a request to the server, and gives its reply to `deliver`. */
function forward(request, response, deliver) {
  const { method, headers, url } = request;
  const upstream = httpRequest(process.env.ANSER_URL + url, { method, headers, agent: false }, (reply) => {
    reply.on("error", () => response.destroy());
    deliver(reply);
  });
  upstream.on("error", () => response.destroy());
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
}

export function pass(request, response) {
  forward(request, response, (reply) => {
    response.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.pipe(response);
  });
}

export const loseRequest = (_, response) => response.destroy();

export const loseReply = (request, response) => forward(request, response, () => response.destroy());

export const cutReplyAfter = (bytes) => (request, response) =>
  forward(request, response, (reply) => {
    let left = bytes;
    response.writeHead(reply.statusCode, reply.headers);
    reply.on("data", (chunk) => {
      if (left <= 0) return;
      const piece = chunk.subarray(0, left);
      left -= piece.length;
      response.write(piece, left > 0 ? undefined : () => response.socket.end());
    });
  });

export const answer = (status, body, headers) => (request, response) =>
  request.resume().on("end", () => response.writeHead(status, headers).end(body));

/**
 * A proxy for the length of a test. The requests whose "METHOD /path" matches `pattern` are listed in `seen`, and
 * each meets the next of `faults`, until none is left. Other requests go to `otherwise`.
 */
export async function proxy(test, pattern, faults = [], otherwise = pass) {
  const seen = [];
  const server = createServer((request, response) => {
    if (!pattern.test(`${request.method} ${request.url}`)) return otherwise(request, response);
    (faults[seen.push(request) - 1] ?? pass)(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  const { port } = server.address();
  return { url: `http://127.0.0.1:${port}`, port, seen };
}
