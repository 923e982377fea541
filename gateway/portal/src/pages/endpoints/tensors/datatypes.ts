// How a value of each datatype is read from text, and held for the SDK.

import type { Datatype, InputTensor } from "anser";

export type Value = number | bigint | boolean | string;

interface Kind {
  /** Completes "Each value must be ...". */
  expected: string;
  /** Undefined for a word that is not a value. */
  read: (word: string) => Value | undefined;
  /** The name of the JavaScript class, or nothing for a plain array. */
  arrayClass?: string;
  pack: (values: Value[]) => InputTensor["data"];
  numpy: string;
}

interface ArrayClass<T> {
  name: string;
  from(values: T[]): InputTensor["data"];
}

function integer(bits: number, signed: boolean, array: ArrayClass<number> | ArrayClass<bigint>): Kind {
  const min = signed ? -(2n ** BigInt(bits - 1)) : 0n;
  const max = min + 2n ** BigInt(bits) - 1n;
  return {
    expected: `a whole number from ${min} to ${max}`,
    read(word) {
      if (!/^-?\d+$/.test(word) || BigInt(word) < min || BigInt(word) > max) return undefined;
      return bits === 64 ? BigInt(word) : Number(word);
    },
    arrayClass: array.name,
    pack: (values) => (array as ArrayClass<Value>).from(values),
    numpy: `np.${signed ? "int" : "uint"}${bits}`,
  };
}

function float(array: ArrayClass<number>, numpy: string): Kind {
  return {
    expected: "a number",
    read: (word) => (/^(-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|-?Infinity|NaN)$/.test(word) ? Number(word) : undefined),
    arrayClass: array.name,
    pack: (values) => array.from(values as number[]),
    numpy,
  };
}

const KINDS: Record<Datatype, Kind> = {
  UINT8: integer(8, false, Uint8Array),
  UINT16: integer(16, false, Uint16Array),
  UINT32: integer(32, false, Uint32Array),
  UINT64: integer(64, false, BigUint64Array),
  INT8: integer(8, true, Int8Array),
  INT16: integer(16, true, Int16Array),
  INT32: integer(32, true, Int32Array),
  INT64: integer(64, true, BigInt64Array),
  FP16: float(Float32Array, "np.float16"),
  BF16: float(Float32Array, "ml_dtypes.bfloat16"),
  FP32: float(Float32Array, "np.float32"),
  FP64: float(Float64Array, "np.float64"),
  BOOL: {
    expected: "true or false",
    read: (word) => (/^(true|false)$/i.test(word) ? word.toLowerCase() === "true" : undefined),
    pack: (values) => values as boolean[],
    numpy: "bool",
  },
  BYTES: {
    expected: "a text in double quotes",
    read: (word) => (word.startsWith('"') ? (JSON.parse(word) as string) : undefined),
    pack: (values) => values as string[],
    numpy: "object",
  },
};

export const isDatatype = (word: string) => Object.hasOwn(KINDS, word);

export const kindOf = (datatype: string) => KINDS[datatype as Datatype];

/** As in the protocol's JSON, which keeps all 64 bits and has a bare `NaN`. */
export const literal = (value: Value) => (typeof value === "string" ? JSON.stringify(value) : String(value));
