// What every call passes through: its address, its credentials, and its retries.

import createClient, { defaultPathSerializer } from "openapi-fetch";

import type { Api } from "./api.js";
import { AnserError, ConnectionError, refusalIn } from "./errors.js";
import type { paths } from "./generated/schema.js";
import { randomHex } from "./hex.js";
import type { ClientOptions } from "./options.js";
import { platform } from "./platform.js";
import { backoff, fateOf, sleep } from "./retries.js";

export type Send = (request: Request) => Promise<Response>;

const DEFAULT_RETRIES = 4;
const OF_NO_TENANT = /^\/api\/v1\/(operator|auth|user|server)(\/|$)/;
/** A write there may spend a link or one of few attempts at a password, and a person is waiting for it. */
const OF_A_PERSON = /^\/api\/v1\/(auth|user)(\/|$)/;
const SEARCH = /^\/api\/v1\/indexes\/[^/]+\/search(\/batch)?$/;

export class Transport {
  readonly url: string;
  readonly retries: number;
  readonly api: Api;
  /** One attempt. */
  readonly fetch: Send;
  readonly #apiKey: string | undefined;
  readonly #tenant: string | undefined;

  constructor(options: ClientOptions) {
    const defaults = platform.defaults();
    this.url = checkedUrl(options.url ?? defaults.url);
    this.#apiKey = checkedHeader("apiKey", options.apiKey ?? defaults.apiKey);
    this.#tenant = checkedHeader("tenant", options.tenant ?? defaults.tenant);
    this.retries = options.retries ?? DEFAULT_RETRIES;
    if (!Number.isInteger(this.retries) || this.retries < 0) throw new RangeError("retries must be 0 or more");

    const { fetch: send = (request: Request) => fetch(request) } = options;
    this.fetch = async (request) => {
      try {
        return await send(request);
      } catch (error) {
        // Also keeps `request` alive, without which Node can lose the link to its signal.
        request.signal.throwIfAborted();
        throw new ConnectionError(request.url, error);
      }
    };
    this.api = createClient<paths>({
      baseUrl: this.url,
      pathSerializer: fillPath,
      fetch: (request) => this.send(request),
    }) as Api;
  }

  address(path: keyof paths, names: Record<string, unknown>): string {
    return this.url + fillPath(path, names);
  }

  /** Returns only a success. `attempt` is called for each try, with the same request. */
  async send(request: Request, attempt: Send = (request) => this.fetch(copyOf(request))): Promise<Response> {
    const { method, headers, signal } = request;
    const path = request.url.slice(this.url.length).replace(/\?.*/, "");
    const isRead = method === "GET" || method === "HEAD";
    // The rest is an inference or a search, which has no `Idempotency-Key` and would be billed again.
    const isRepeatable = isRead || (path.startsWith("/api/") && !SEARCH.test(path));
    const isPersonal = !isRead && OF_A_PERSON.test(path);
    const offer = (name: string, value: string) => {
      if (!headers.has(name)) headers.set(name, value);
    };
    if (this.#apiKey) offer("Authorization", `Bearer ${this.#apiKey}`);
    if (this.#tenant && !OF_NO_TENANT.test(path)) offer("Anser-Tenant", this.#tenant);
    if (method === "POST" && isRepeatable && !isPersonal) offer("Idempotency-Key", randomHex());

    let mayBeDone = false;
    for (let failures = 0; ; failures++) {
      try {
        return await accepted(await attempt(request), request);
      } catch (error) {
        signal.throwIfAborted();
        if (mayBeDone && method === "DELETE" && error instanceof AnserError && error.code === "not_found") {
          return new Response(null, { status: 204 });
        }
        const fate = fateOf(error);
        const isSafe = fate === "deferred" || (fate === "unknown" && isRepeatable);
        const wait = backoff(failures, error);
        if (!isSafe || isPersonal || wait === undefined || failures >= this.retries) throw error;
        mayBeDone ||= fate === "unknown";
        await sleep(wait, signal);
      }
    }
  }
}

/** A body can be sent only once. */
function copyOf(request: Request): Request {
  return new Request(request.clone(), { signal: request.signal });
}

async function accepted(response: Response, request: Request): Promise<Response> {
  if (!response.ok) throw await refusalIn(response);
  if (response.headers.get("Content-Type")?.startsWith("application/json")) {
    // A reply that breaks off counts as none, so it is awaited here, where the call can still be repeated.
    await bodyOf(response.clone(), request);
  }
  return response;
}

export async function bodyOf(response: Response, request: Request): Promise<ArrayBuffer> {
  try {
    return await response.arrayBuffer();
  } catch (error) {
    request.signal.throwIfAborted();
    throw new ConnectionError(request.url, error);
  }
}

function fillPath(path: string, names: Record<string, unknown>): string {
  for (const [, parameter = ""] of path.matchAll(/\{(\w+)\}/g)) {
    const name = names[parameter] ?? "";
    // However they are escaped, a URL takes these as steps to another route.
    if (name === "" || name === "." || name === "..") {
      throw new AnserError(400, "invalid_request", `'${name}' is not a name`);
    }
  }
  return defaultPathSerializer(path, names);
}

function checkedUrl(given: string | undefined): string {
  const fault = new TypeError("url must be a server's address, such as https://anser.example.com");
  if (!given) throw fault;
  let url: URL;
  try {
    url = new URL(given.includes("://") ? given : `http://${given}`);
  } catch {
    throw fault;
  }
  const hasMore = url.username || url.password || url.search || url.hash;
  if (hasMore || !["http:", "https:"].includes(url.protocol)) throw fault;
  return url.origin + url.pathname.replace(/\/+$/, "");
}

/** The error of `Headers` would quote the key. */
function checkedHeader(option: string, given: string | undefined): string | undefined {
  const value = given?.trim();
  if (value && /[^\x21-\x7e]/.test(value)) throw new TypeError(`${option} has a character that cannot be sent`);
  return value;
}
