// Made-up inputs that most models accept.

import type { Schemas } from "anser";

import type { Value } from "./datatypes";
import { countOf, type Values } from "./text";

type Spec = Schemas["TensorSpec"];

export const SAMPLE_TEXTS = ["A goose flies south.", "Geese migrate in autumn.", "The invoice is due on Friday."];

/** One row. Other open axes get a short sequence, or in an image the usual side. */
export function sampleShape({ shape }: Spec): number[] {
  const isImage = shape.length === 4 && shape.includes(3);
  return shape.map((length, axis) => (length >= 0 ? length : axis === 0 ? 1 : isImage ? 224 : 4));
}

/** An integer is 1, which suits a mask and is an index into almost any table. */
export function sampleValue({ datatype }: Spec, index = 0): Value {
  if (datatype === "BYTES") return SAMPLE_TEXTS[index % SAMPLE_TEXTS.length] ?? "";
  if (datatype === "BOOL") return true;
  if (datatype.includes("INT")) return datatype.endsWith("64") ? 1n : 1;
  return (((index + 4) % 9) + 1) / 10;
}

export function sampleTensor(spec: Spec): Values {
  const shape = sampleShape(spec);
  return { shape, values: Array.from({ length: countOf(shape) }, (_, index) => sampleValue(spec, index)) };
}
