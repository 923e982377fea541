import type { Client } from "anser";

import { isMissing } from "@/kit";

import type { Vector } from "./words";

export async function findVector(
  { api }: Client,
  name: string,
  id: string,
  signal?: AbortSignal,
): Promise<Vector | null> {
  // No vector has these ids, and in an address they would lead elsewhere.
  if (id === "." || id === "..") return null;
  try {
    return (await api.GET("/api/v1/indexes/{name}/vectors/{id}", { params: { path: { name, id } }, signal })).data;
  } catch (error) {
    if (isMissing(error)) return null;
    throw error;
  }
}
