// Finds the files in which an ONNX model keeps its weights, by skipping through its protobuf.

import { closeSync, fstatSync, openSync, readSync } from "node:fs";

type Message = "model" | "function" | "graph" | "node" | "attribute" | "sparse" | "tensor" | "entry";

/** By their numbers in onnx.proto, the fields that can lead to an entry of a tensor's `external_data`. */
const FIELDS: Record<Exclude<Message, "entry">, Partial<Record<number, Message>>> = {
  model: { 7: "graph", 25: "function" },
  function: { 7: "node", 11: "attribute" },
  graph: { 1: "node", 5: "tensor", 15: "sparse" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse" },
  sparse: { 1: "tensor", 2: "tensor" },
  tensor: { 13: "entry" },
};
const ENTRY = { key: 1, value: 2 };
const WIRE = { varint: 0, fixed64: 1, sized: 2, fixed32: 5 };
const WINDOW_BYTES = 64 << 10;
const MAX_DEPTH = 100;

interface Span {
  start: number;
  end: number;
}

class Malformed extends Error {}

/** Paths relative to the model's folder. A file that is no ONNX model has none: the engine gives the better reason. */
export function externalData(path: string): string[] {
  const descriptor = openSync(path, "r");
  try {
    const whole = { start: 0, end: fstatSync(descriptor).size };
    return [...new Set(locations(new Protobuf(descriptor), "model", whole, 0))].map(insideFolder);
  } catch (error) {
    if (error instanceof Malformed) return [];
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

function* locations(file: Protobuf, message: Message, span: Span, depth: number): Generator<string> {
  if (depth > MAX_DEPTH) throw new Malformed();
  if (message === "entry") {
    const fields = new Map(file.sizedFields(span));
    if (file.text(fields.get(ENTRY.key)) === "location") yield file.text(fields.get(ENTRY.value));
    return;
  }
  for (const [number, content] of file.sizedFields(span)) {
    const inner = FIELDS[message][number];
    if (inner) yield* locations(file, inner, content, depth + 1);
  }
}

function insideFolder(location: string): string {
  const parts = location.split(/[/\\]/);
  if (parts[0] === "" || parts.includes("..")) {
    throw new Error(`the external data file '${location}' lies outside the model's folder`);
  }
  return parts.filter((part) => part !== "" && part !== ".").join("/");
}

/** Reads through a small window, as the file may have gigabytes. */
class Protobuf {
  readonly #descriptor: number;
  readonly #buffer = Buffer.alloc(WINDOW_BYTES);
  #window: Span = { start: 0, end: 0 };

  constructor(descriptor: number) {
    this.#descriptor = descriptor;
  }

  /** The messages and strings within a message, with their numbers. */
  *sizedFields({ start, end }: Span): Generator<[number, Span]> {
    let at = start;
    const varint = () => {
      for (let value = 0, shift = 0; shift < 70; shift += 7) {
        const byte = this.#byte(at++);
        value += (byte & 0x7f) * 2 ** shift;
        if (byte < 0x80) return value;
      }
      throw new Malformed();
    };
    while (at < end) {
      const tag = varint();
      const wire = tag % 8;
      let length = 0;
      if (wire === WIRE.varint) varint();
      else if (wire === WIRE.sized) length = varint();
      else if (wire === WIRE.fixed32) length = 4;
      else if (wire === WIRE.fixed64) length = 8;
      else throw new Malformed();
      at += length;
      if (at > end || tag < 8) throw new Malformed();
      if (wire === WIRE.sized) yield [Math.floor(tag / 8), { start: at - length, end: at }];
    }
  }

  text({ start, end }: Span = { start: 0, end: 0 }): string {
    if (end - start > WINDOW_BYTES) throw new Malformed();
    return Buffer.from(Array.from({ length: end - start }, (_, index) => this.#byte(start + index))).toString();
  }

  #byte(at: number): number {
    if (at < this.#window.start || at >= this.#window.end) {
      this.#window = { start: at, end: at + readSync(this.#descriptor, this.#buffer, 0, WINDOW_BYTES, at) };
    }
    if (at >= this.#window.end) throw new Malformed();
    return this.#buffer.readUInt8(at - this.#window.start);
  }
}
