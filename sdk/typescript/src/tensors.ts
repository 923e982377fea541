// Tensors, and their bytes. Typed arrays are little-endian on every machine that runs this, as the protocol is.

import { fromBf16, fromFp16, toBf16, toFp16 } from "./half-floats.js";

interface Arrays {
  BOOL: boolean[];
  UINT8: Uint8Array;
  UINT16: Uint16Array;
  UINT32: Uint32Array;
  UINT64: BigUint64Array;
  INT8: Int8Array;
  INT16: Int16Array;
  INT32: Int32Array;
  INT64: BigInt64Array;
  FP32: Float32Array;
  FP64: Float64Array;
  FP16: Float32Array;
  BF16: Float32Array;
  BYTES: string[];
}

export type Datatype = keyof Arrays;

/** `data` is flat, with the last axis changing fastest. Checking `datatype` narrows its type. */
export type Tensor<D extends Datatype = Datatype> = {
  [K in D]: {
    datatype: K;
    shape: number[];
    data: Arrays[K];
    /** The elements of `BYTES` that are not all UTF-8, which `data` cannot hold exactly. */
    bytes?: Uint8Array[];
  };
}[D];

export interface InputTensor {
  data: Arrays[Datatype] | readonly (string | Uint8Array)[] | readonly boolean[];
  shape: readonly number[];
  /** The default follows from `data`. Name `FP16` or `BF16` to have a Float32Array rounded to it. */
  datatype?: Datatype | undefined;
}

interface Codec<Data> {
  holds(data: unknown): data is Data;
  encode(data: Data): ArrayBufferView;
  decode(bytes: ArrayBuffer): Data;
}

/** The first that holds an array is that array's default. */
const CODECS: { [D in Datatype]: Codec<Arrays[D]> } = {
  UINT8: plain(Uint8Array),
  UINT16: plain(Uint16Array),
  UINT32: plain(Uint32Array),
  UINT64: plain(BigUint64Array),
  INT8: plain(Int8Array),
  INT16: plain(Int16Array),
  INT32: plain(Int32Array),
  INT64: plain(BigInt64Array),
  FP32: plain(Float32Array),
  FP64: plain(Float64Array),
  FP16: { ...plain(Float32Array), encode: toFp16, decode: (bytes) => fromFp16(new Uint16Array(bytes)) },
  BF16: { ...plain(Float32Array), encode: toBf16, decode: (bytes) => fromBf16(new Uint16Array(bytes)) },
  BYTES: {
    holds: (data): data is string[] =>
      Array.isArray(data) && data.every((it) => typeof it === "string" || CODECS.UINT8.holds(it)),
    encode: packStrings,
    decode: (packed) => decodeAll(unpackStrings(packed), { fatal: false }),
  },
  BOOL: {
    holds: (data) => Array.isArray(data) && data.every((it) => typeof it === "boolean"),
    encode: (data) => Uint8Array.from(data, Number),
    decode: (bytes) => Array.from(new Uint8Array(bytes), Boolean),
  },
};

export function encodeTensor(name: string, { data, shape, datatype: asked }: InputTensor) {
  const fitting = (Object.keys(CODECS) as Datatype[]).filter((datatype) => CODECS[datatype].holds(data));
  const [usual] = fitting;
  if (!usual || !Array.isArray(shape)) {
    throw new TypeError(`the input '${name}' needs a shape, and as its data a typed array, strings or booleans`);
  }
  const datatype = asked ?? usual;
  if (!fitting.includes(datatype)) throw new TypeError(`the input '${name}' holds ${usual}, not ${datatype}`);
  const codec: Codec<InputTensor["data"]> = CODECS[datatype];
  return { datatype, bytes: codec.encode(data) };
}

export function decodeTensor<D extends Datatype>(datatype: D, shape: number[], bytes: ArrayBuffer): Tensor<D> {
  const tensor = { datatype, shape, data: CODECS[datatype].decode(bytes) };
  const elements = datatype === "BYTES" ? unpackStrings(bytes) : [];
  try {
    decodeAll(elements, { fatal: true });
    return tensor;
  } catch {
    return { ...tensor, bytes: elements };
  }
}

function plain<Data extends ArrayBufferView>(type: { name: string; new (bytes: ArrayBuffer): Data }): Codec<Data> {
  return {
    // `instanceof` would miss an array from another frame, or from a test runner's sandbox.
    holds: (data): data is Data => Object.prototype.toString.call(data) === `[object ${type.name}]`,
    encode: (data) => data,
    decode: (bytes) => new type(bytes),
  };
}

/** Each is its length in four bytes, and then its UTF-8. */
function packStrings(strings: (string | Uint8Array)[]): Uint8Array {
  const encoder = new TextEncoder();
  const encoded = strings.map((it) => (typeof it === "string" ? encoder.encode(it) : it));
  const packed = new Uint8Array(encoded.reduce((sum, bytes) => sum + 4 + bytes.length, 0));
  const view = new DataView(packed.buffer);
  let at = 0;
  for (const bytes of encoded) {
    view.setUint32(at, bytes.length, true);
    packed.set(bytes, at + 4);
    at += 4 + bytes.length;
  }
  return packed;
}

function decodeAll(strings: Uint8Array[], { fatal }: { fatal: boolean }): string[] {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true, fatal });
  return strings.map((bytes) => decoder.decode(bytes));
}

function unpackStrings(packed: ArrayBuffer): Uint8Array[] {
  const view = new DataView(packed);
  const strings = [];
  for (let at = 0; at < packed.byteLength;) {
    const length = view.getUint32(at, true);
    strings.push(new Uint8Array(packed, at + 4, length));
    at += 4 + length;
  }
  return strings;
}
