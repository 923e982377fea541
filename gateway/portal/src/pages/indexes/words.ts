// What several pages say about an index.

import type { Schemas } from "anser";

export type Index = Schemas["Index"];
export type Vector = Schemas["VectorItem"];

export const METRICS: Record<Schemas["IndexMetric"], { label: string; nearer: string }> = {
  cosine: { label: "Cosine", nearer: "higher" },
  dot: { label: "Dot product", nearer: "higher" },
  l2: { label: "Euclidean distance", nearer: "lower" },
};

export const STORAGES: Record<Schemas["IndexStorage"], { label: string; bytes: number; keeps: string }> = {
  f32: { label: "32-bit floats", bytes: 4, keeps: "Each vector is kept as it was written." },
  f16: { label: "16-bit floats", bytes: 2, keeps: "Half the size, with rounded values." },
  i8: {
    label: "8-bit integers",
    bytes: 1,
    keeps: "A quarter of the size. Except under cosine, values must be whole numbers from -128 to 127.",
  },
};
