// Tensors as nested lists, which people type and read.

import type { Schemas } from "anser";

import { formatShape } from "../../models/SignatureTable";
import { kindOf, literal, type Value } from "./datatypes";

type Spec = Schemas["TensorSpec"];
export type Nested = string | Nested[];

/** `values` is flat, with the last axis changing fastest. */
export interface Values {
  shape: number[];
  values: Value[];
}

const WORD = /"(?:[^"\\]|\\.)*"|[^\s,:[\]{}]+/g;

const NOT_LISTS = "Write lists in brackets, with commas between their values, such as [[1, 2], [3, 4]].";

export const isNested = (value: unknown): value is Nested =>
  typeof value === "string" || (Array.isArray(value) && value.every(isNested));

export const countOf = (shape: readonly number[]) => shape.reduce((count, length) => count * length, 1);

/** Throws an error whose message is for the field. */
export function parseTensor({ datatype, shape: wanted }: Spec, text: string): Values {
  const lists = parseWords(text, NOT_LISTS);
  if (!isNested(lists)) throw new Error(NOT_LISTS);
  const { shape, words } = flatten(lists);
  if (shape.length !== wanted.length || wanted.some((length, axis) => length >= 0 && length !== shape[axis])) {
    throw new Error(`This has the shape ${formatShape(shape)}, and the model takes ${formatShape(wanted)}.`);
  }
  return { shape, values: readValues(datatype, words) };
}

export function readValues(datatype: string, words: string[]): Value[] {
  const { read, expected } = kindOf(datatype);
  return words.map((word) => {
    const value = read(word);
    if (value === undefined) throw new Error(`Each value must be ${expected}, and ${word.slice(0, 40)} is not.`);
    return value;
  });
}

/** Each value stays a word, as JSON.parse would round a long integer and refuse NaN. */
export function parseWords(text: string, fault: string): unknown {
  try {
    return JSON.parse(text.replace(WORD, (word) => JSON.stringify(word)));
  } catch {
    throw new Error(fault);
  }
}

export function flatten(nested: Nested): { shape: number[]; words: string[] } {
  if (typeof nested === "string") return { shape: [], words: [nested] };
  const parts = nested.map(flatten);
  const inner = parts[0]?.shape ?? [];
  if (parts.some(({ shape }) => shape.join() !== inner.join())) {
    throw new Error("Lists that stand side by side must be of the same length.");
  }
  return { shape: [nested.length, ...inner], words: parts.flatMap(({ words }) => words) };
}

/** Each innermost list is on a line of its own. */
export function formatTensor({ shape, values }: Values): string {
  function format(axis: number, start: number): string {
    const length = shape[axis];
    if (length === undefined) return literal(values[start] ?? "");
    const stride = countOf(shape.slice(axis + 1));
    const parts = Array.from({ length }, (_, index) => format(axis + 1, start + index * stride));
    return `[${parts.join(axis === shape.length - 1 ? ", " : `,\n${" ".repeat(axis + 1)}`)}]`;
  }
  return format(0, 0);
}

/** A request of the Open Inference Protocol. */
export function formatRequest(inputs: (Spec & { data: string })[]): string {
  const tensors = inputs.map(
    ({ name, datatype, shape, data }) =>
      `{"name": ${JSON.stringify(name)}, "datatype": "${datatype}", "shape": [${shape.join(", ")}], "data": ${data}}`,
  );
  return `{"inputs": [${tensors.join(",\n    ")}]}`;
}
