import { ConnectionError } from "./errors.js";
import type { LogOptions } from "./options.js";
import { patiently, sleep } from "./retries.js";
import type { Transport } from "./transport.js";

const ROUTES = {
  job: "/api/v1/jobs/{name}/logs",
  workspace: "/api/v1/workspaces/{name}/logs",
  vm: "/api/v1/vms/{name}/logs",
  build: "/api/v1/environments/{name}/logs",
  endpoint: "/api/v1/endpoints/{name}/logs",
} as const;
const RESUME_AFTER_MS = 250;

export type LogKind = keyof typeof ROUTES;

export async function* readLog(
  transport: Transport,
  kind: LogKind,
  name: string,
  { follow = false, offset = 0, signal }: LogOptions,
): AsyncGenerator<string, void, undefined> {
  if (!Object.hasOwn(ROUTES, kind)) throw new TypeError(`kind must be one of ${Object.keys(ROUTES).join(", ")}`);
  const open = async () => {
    const params = { path: { name }, query: { follow, offset } };
    const { response } = await transport.api.GET(ROUTES[kind], { params, parseAs: "stream", signal });
    // An endpoint's log forgets its start, and begins again with the server.
    offset = Number(response.headers.get("Anser-Log-Offset") ?? offset);
    return response;
  };
  // One decoder for all connections, as one may break within a character.
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let response = await open();
  let breaksWithoutNews = 0;
  for (;;) {
    try {
      for await (const chunk of chunksOf(response, transport.url, signal)) {
        offset += chunk.length;
        breaksWithoutNews = 0;
        const text = decoder.decode(chunk, { stream: true });
        if (text) yield text;
      }
      break;
    } catch (error) {
      // Proxies and Node itself hang up on a log that is only quiet, so a follower never counts those.
      if (!(error instanceof ConnectionError) || (!follow && ++breaksWithoutNews > transport.retries)) throw error;
      await sleep(RESUME_AFTER_MS, signal);
      response = await (follow ? patiently(open, signal) : open());
    }
  }
  const rest = decoder.decode();
  if (rest) yield rest;
}

/** Hangs up when the caller aborts or stops reading. Not every browser can iterate over a stream. */
export async function* chunksOf({ body }: Response, url: string, signal: AbortSignal | undefined) {
  if (!body) return;
  const reader = body.getReader();
  const hangUp = () => void reader.cancel().catch(() => undefined);
  signal?.addEventListener("abort", hangUp);
  try {
    for (;;) {
      signal?.throwIfAborted();
      const { done, value } = await reader.read().catch((error: unknown) => {
        throw new ConnectionError(url, error);
      });
      if (done) return;
      yield value;
    }
  } finally {
    signal?.removeEventListener("abort", hangUp);
    hangUp();
    signal?.throwIfAborted();
  }
}
