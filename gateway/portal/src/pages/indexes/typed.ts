// Vectors, metadata and filters, between the text of a form and the API's fields.

import { FieldError } from "@/kit";

import type { Vector } from "./words";

type Fields = NonNullable<Vector["metadata"]>;

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** Takes JSON, a row of a CSV file, and what NumPy prints. */
export function readVector(field: string, text: string): number[] {
  const words = text
    .trim()
    .replace(/^\[(.*)\]$/s, "$1")
    .split(/[\s,]+/)
    .filter(Boolean);
  if (words.length === 0) throw new FieldError(field, "Write numbers, separated by commas or spaces.");
  const wrong = words.find((word) => !NUMBER.test(word) || !Number.isFinite(Math.fround(Number(word))));
  if (wrong)
    throw new FieldError(field, `Each value must be a finite 32-bit number, and ${wrong.slice(0, 40)} is not.`);
  return words.map(Number);
}

export const formatVector = (values: number[]) => `[${values.join(", ")}]`;

function parsed(text: string, check: (value: unknown) => unknown): unknown {
  try {
    return JSON.parse(text, (_, value) => check(value));
  } catch (error) {
    if (error instanceof FieldError) throw error;
    return undefined;
  }
}

/** An empty field is left out of a request. */
export function readObject(field: string, text: string): Fields | undefined {
  if (text.trim() === "") return undefined;
  const object = parsed(text, (value) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw new FieldError(field, "A browser would round a number this large. Use the command line for it.");
  });
  if (typeof object === "object" && object !== null && !Array.isArray(object)) return object as Fields;
  throw new FieldError(field, 'Write a JSON object, such as {"lang": "en"}.');
}

export const formatObject = (fields: Fields = {}, indent?: number) =>
  Object.keys(fields).length ? JSON.stringify(fields, null, indent) : "";
