import type { Api, Schemas } from "./api.js";
import { AnserError, ConnectionError, IndexFailedError } from "./errors.js";
import { listAll } from "./lists.js";
import type { CallOptions, SearchBatchOptions, SearchOptions, UpsertOptions } from "./options.js";
import { patiently, sleep } from "./retries.js";
import type { Transport } from "./transport.js";
import {
  asItem,
  asSearch,
  asStored,
  inParts,
  type NewVector,
  type Query,
  renumbered,
  type StoredVector,
} from "./vectors.js";

type Index = Schemas["Index"];
type Hit = Schemas["SearchHit"];

const VECTORS_PER_WRITE = 2_000;
const VECTORS_PER_PAGE = 1_000;
const IDS_PER_DELETION = 10_000;
const QUERIES_PER_CALL = 1_000;
const FIRST_POLL_MS = 100;
const SLOWEST_POLL_MS = 2_000;

const at = (name: string, signal: AbortSignal | undefined) => ({ params: { path: { name } }, signal });

/** A client's `indexes`. */
export class Indexes {
  readonly #transport: Transport;
  readonly #api: Api;

  constructor(transport: Transport) {
    this.#transport = transport;
    this.#api = transport.api;
  }

  /** It needs a `dimension` or an `embeddings_endpoint`. */
  async create(name: string, { signal, ...fields }: CallOptions & Omit<Schemas["NewIndex"], "name">): Promise<Index> {
    return (await this.#api.POST("/api/v1/indexes", { body: { ...fields, name }, signal })).data;
  }

  list({ signal }: CallOptions = {}): AsyncGenerator<Index, void, undefined> {
    return listAll(this.#transport, "/api/v1/indexes", { signal });
  }

  async get(name: string, { signal }: CallOptions = {}): Promise<Index> {
    return (await this.#api.GET("/api/v1/indexes/{name}", at(name, signal))).data;
  }

  /** Changes how an index scales, or its labels. */
  async update(name: string, { signal, ...body }: CallOptions & Schemas["IndexChange"]): Promise<Index> {
    return (await this.#api.PATCH("/api/v1/indexes/{name}", { ...at(name, signal), body })).data;
  }

  /** Begins to make the graph anew. The old one answers until `wait` would return. */
  async rebuild(name: string, { signal }: CallOptions = {}): Promise<Index> {
    return (await this.#api.POST("/api/v1/indexes/{name}/rebuild", at(name, signal))).data;
  }

  /** Deletes an index and all its vectors. */
  async delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#api.DELETE("/api/v1/indexes/{name}", at(name, signal));
  }

  /** Returns an index once it is ready, or idle, as waiting does not wake it. Else it throws `IndexFailedError`. */
  async wait(name: string, { signal }: CallOptions = {}): Promise<Index> {
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(1.2 * pause, SLOWEST_POLL_MS)) {
      const index = await patiently(() => this.get(name, { signal }), signal);
      if (index.state === "failed") throw new IndexFailedError(index);
      if (index.state === "ready" || index.state === "idle") return index;
      await sleep(pause, signal);
    }
  }

  /**
   * Adds or replaces vectors, in as many writes as they need, and returns how many were sent. If a write fails, those
   * before it stay, and the error's `written` counts their vectors.
   */
  async upsert(name: string, vectors: readonly NewVector[], options: UpsertOptions = {}): Promise<number> {
    const { vectorsPerWrite = VECTORS_PER_WRITE, onProgress, signal } = options;
    let sent = 0;
    for (const part of inParts(vectors, asItem, vectorsPerWrite)) {
      try {
        await this.#api.POST("/api/v1/indexes/{name}/vectors", { ...at(name, signal), body: { vectors: part } });
      } catch (cause) {
        const error = renumbered(cause, sent);
        if (error instanceof AnserError || error instanceof ConnectionError) error.written = sent;
        throw error;
      }
      sent += part.length;
      onProgress?.({ sent, total: vectors.length });
    }
    return sent;
  }

  async getVector(name: string, id: string, { signal }: CallOptions = {}): Promise<StoredVector> {
    const params = { path: { name, id } };
    return asStored((await this.#api.GET("/api/v1/indexes/{name}/vectors/{id}", { params, signal })).data);
  }

  /** All of them, in the order of their ids. */
  async *vectors(name: string, { signal }: CallOptions = {}): AsyncGenerator<StoredVector, void, undefined> {
    const params = { path: { name }, query: { base64: true, limit: VECTORS_PER_PAGE } };
    const items = listAll<Schemas["VectorItem"]>(this.#transport, "/api/v1/indexes/{name}/vectors", { params, signal });
    for await (const item of items) yield asStored(item);
  }

  /** Returns how many of them there were. */
  async deleteVectors(name: string, ids: string | readonly string[], { signal }: CallOptions = {}): Promise<number> {
    let deleted = 0;
    for (const part of inParts([ids].flat(), (id) => id, IDS_PER_DELETION)) {
      const init = { ...at(name, signal), body: { ids: part } };
      deleted += (await this.#api.POST("/api/v1/indexes/{name}/delete", init)).data.count;
    }
    return deleted;
  }

  /** The `k` nearest to a vector or a text. A search that may have been billed is never repeated. */
  async search(name: string, query: Query, { signal, ...terms }: SearchOptions = {}): Promise<Hit[]> {
    const body = { ...terms, ...asSearch(query) };
    return (await this.#api.POST("/api/v1/indexes/{name}/search", { ...at(name, signal), body })).data.items;
  }

  /** As `search`, for each of the queries. */
  async searchBatch(name: string, queries: readonly Query[], options: SearchBatchOptions = {}): Promise<Hit[][]> {
    if (typeof queries === "string") throw new TypeError("searchBatch takes a list; search takes one text");
    const { queriesPerCall = QUERIES_PER_CALL, signal, ...terms } = options;
    const results: Hit[][] = [];
    for (const part of inParts(queries, (query) => ({ ...terms, ...asSearch(query) }), queriesPerCall)) {
      try {
        const init = { ...at(name, signal), body: { queries: part } };
        const { data } = await this.#api.POST("/api/v1/indexes/{name}/search/batch", init);
        results.push(...data.results.map(({ items }) => items));
      } catch (error) {
        throw renumbered(error, results.length);
      }
    }
    return results;
  }
}
