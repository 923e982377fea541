// The inputs of a model that declares none, typed as one JSON object.

import type { Schemas } from "anser";

import { messageOf } from "@/kit";

import { isDatatype } from "./datatypes";
import { flatten, isNested, parseWords, readValues, type Values } from "./text";

type Input = Schemas["TensorSpec"] & Values;

export const SAMPLE_OPEN_INPUTS = '{\n  "input": [[0.5, 0.6, 0.7, 0.8]]\n}';

const NOT_AN_OBJECT = 'Write a JSON object that has each input under its name, such as {"x": [[1.5, 2]]}.';
const NOT_A_TENSOR = 'Give a list, or a datatype and its data, such as {"datatype": "FP64", "data": [1, 2]}.';

const isObject = (value: unknown): value is object => typeof value === "object" && !Array.isArray(value);

/** A word in double quotes, without them. */
function unquoted(word: unknown, fault: string): string {
  if (typeof word !== "string" || !/^".+"$/.test(word)) throw new Error(fault);
  return JSON.parse(word) as string;
}

const membersOf = (object: object, fault: string) =>
  Object.entries(object).map(([name, value]): [string, unknown] => [unquoted(name, fault), value]);

/** As the server does where a protocol names no type. */
function likelyDatatype(words: string[]): string {
  if (words[0]?.startsWith('"')) return "BYTES";
  if (/^(true|false)$/.test(words[0] ?? "")) return "BOOL";
  return words.length > 0 && words.every((word) => /^-?\d+$/.test(word)) ? "INT64" : "FP32";
}

function readTensor(given: unknown): Omit<Input, "name"> {
  const parts = isObject(given) ? Object.fromEntries(membersOf(given, NOT_A_TENSOR)) : { data: given };
  if (!isNested(parts.data)) throw new Error(NOT_A_TENSOR);
  const { shape, words } = flatten(parts.data);
  const datatype = parts.datatype ? unquoted(parts.datatype, NOT_A_TENSOR) : likelyDatatype(words);
  if (!isDatatype(datatype)) throw new Error(`${datatype} is not a datatype. Some are FP32, INT64, BOOL and BYTES.`);
  return { datatype, shape, values: readValues(datatype, words) };
}

/** Throws an error whose message is for the field. */
export function parseOpenInputs(text: string): Input[] {
  const object = parseWords(text, NOT_AN_OBJECT);
  if (!isObject(object)) throw new Error(NOT_AN_OBJECT);
  return membersOf(object, NOT_AN_OBJECT).map(([name, given]) => {
    try {
      return { name, ...readTensor(given) };
    } catch (cause) {
      throw new Error(`In "${name}": ${messageOf(cause)}`, { cause });
    }
  });
}
