import type { Schemas } from "anser";
import { useState } from "react";

import { FieldError, useClient, useForm, useUrlState } from "@/kit";

import { withoutPosition } from "./refusals";
import { findVector } from "./stored";
import { readObject, readVector } from "./typed";
import type { Index } from "./words";

export const MAX_K = 1000;

interface Values {
  by: "text" | "vector" | "id";
  text: string;
  vector: string;
  id: string;
  k: string;
  filter: string;
}

export interface Found {
  hits: Schemas["SearchHit"][];
  milliseconds: number;
  /** The stored vector that was searched with. */
  like?: string;
}

/** The page holds it, so that a search outlasts a look at another tab, and one can be started from there. */
export function useSearch({ name, embeddings_endpoint }: Index) {
  const client = useClient();
  const [, setTab] = useUrlState("tab", "search");
  const [found, setFound] = useState<Found>();
  const [isDue, setDue] = useState(false);

  async function queryOf({ by, text, vector, id }: Values): Promise<Schemas["Search"]> {
    if (by === "text") return { text };
    if (by === "vector") return { vector: readVector("vector", vector) };
    const stored = await findVector(client, name, id);
    if (!stored) throw new FieldError("id", "No vector has this id.");
    return { vector: stored.vector };
  }

  const form = useForm<Values, Found>({
    initial: { by: embeddings_endpoint ? "text" : "vector", text: "", vector: "", id: "", k: "10", filter: "" },
    async submit(values) {
      setFound(undefined);
      const [k, like] = [Number(values.k), values.by === "id" ? values.id : undefined];
      const query = { ...(await queryOf(values)), filter: readObject("filter", values.filter) };
      // One more, as a stored vector finds itself.
      const body = { ...query, k: like ? Math.min(k + 1, MAX_K) : k };
      const start = performance.now();
      const { data } = await client.api
        .POST("/api/v1/indexes/{name}/search", { params: { path: { name } }, body })
        .catch(withoutPosition);
      const hits = data.items.filter(({ id }) => id !== like).slice(0, k);
      return { hits, like, milliseconds: performance.now() - start };
    },
    onDone: setFound,
  });

  /** The form sends it once it is on the screen, where a refusal can show by its field. */
  function findSimilar(id: string) {
    form.set("by", "id");
    form.set("id", id);
    setTab("search");
    setDue(true);
  }

  return { form, found, findSimilar, isDue, setDue };
}

export type SearchState = ReturnType<typeof useSearch>;
