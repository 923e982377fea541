// Vectors as an index's calls carry them, and long lists of them in parts that a server takes.

import type { Schemas } from "./api.js";
import { AnserError } from "./errors.js";

/** A vector, or a text for the index's endpoint to embed. A text beside a vector is only stored. */
export interface NewVector {
  id: string;
  vector?: ArrayLike<number> | undefined;
  text?: string | undefined;
  metadata?: Record<string, unknown> | undefined;
}

export interface StoredVector {
  id: string;
  vector: Float32Array;
  text: string | undefined;
  metadata: Record<string, unknown>;
}

/** A text or a vector. */
export type Query = string | ArrayLike<number>;

const BYTES_PER_CALL = 4 << 20;
/** A text takes far longer to embed than a vector to store, and this many are billed as one call. */
const TEXTS_PER_CALL = 256;
const ARGUMENTS_AT_ONCE = 1 << 13;

export function asItem({ id, vector, text, metadata }: NewVector): Schemas["VectorItem"] {
  return { id, vector_base64: vector && encode(vector), text, metadata };
}

export function asSearch(query: Query): Schemas["Search"] {
  return typeof query === "string" ? { text: query } : { vector_base64: encode(query) };
}

export function asStored({ id, vector, vector_base64, text, metadata = {} }: Schemas["VectorItem"]): StoredVector {
  const values = vector ? Float32Array.from(vector) : decode(vector_base64 ?? "");
  return { id, vector: values, text: text ?? undefined, metadata };
}

/** Converts the entries of a part only when that is asked for. */
export function* inParts<Given, Sent extends string | Schemas["Search"]>(
  entries: Iterable<Given>,
  convert: (entry: Given) => Sent,
  most: number,
): Generator<Sent[], void, undefined> {
  if (!(most >= 1)) throw new RangeError("a call must take 1 or more");
  const utf8 = new TextEncoder();
  let [part, bytes, texts] = [[] as Sent[], 0, 0];
  for (const given of entries) {
    const entry = convert(given);
    part.push(entry);
    bytes += utf8.encode(JSON.stringify(entry)).length;
    if (typeof entry === "object" && entry.vector_base64 === undefined) texts++;
    if (part.length >= most || bytes >= BYTES_PER_CALL || texts >= TEXTS_PER_CALL) {
      yield part;
      [part, bytes, texts] = [[], 0, 0];
    }
  }
  if (part.length > 0) yield part;
}

/** The server counts from the start of a part, of which the caller knows nothing. */
export function renumbered(error: unknown, earlier: number): unknown {
  if (!(error instanceof AnserError)) return error;
  const shifted = (text: string) => text.replace(/(?<=^(?:vectors|queries)\[)\d+/, (at) => `${earlier + Number(at)}`);
  const { status, code, message, field, retryAfter } = error;
  return new AnserError(status, code, shifted(message), field && shifted(field), retryAfter);
}

function encode(vector: ArrayLike<number>): string {
  // A number has no length, and would be sent as an empty vector.
  if (typeof vector !== "object") throw new TypeError("a vector is an array of numbers");
  const bytes = new Uint8Array(Float32Array.from(vector).buffer);
  let binary = "";
  for (let at = 0; at < bytes.length; at += ARGUMENTS_AT_ONCE) {
    binary += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + ARGUMENTS_AT_ONCE)) as string;
  }
  return btoa(binary);
}

function decode(base64: string): Float32Array {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Float32Array(bytes.buffer);
}
