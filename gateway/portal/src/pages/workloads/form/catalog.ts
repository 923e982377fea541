import type { Client } from "anser";

import { useLoad } from "@/kit";

import { POLL_MS } from "../workload";

async function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const found: Item[] = [];
  for await (const item of items) found.push(item);
  return found;
}

async function load(client: Client, signal: AbortSignal) {
  const [resources, environments, images, secrets, volumes] = await Promise.all([
    client.api.GET("/api/v1/resources", { signal }),
    all(client.list("/api/v1/environments", { signal })),
    all(client.list("/api/v1/images", { signal })),
    all(client.list("/api/v1/secrets", { signal })),
    all(client.list("/api/v1/volumes", { signal })),
  ]);
  return { offers: resources.data.items, environments, images, secrets: secrets.map(({ name }) => name), volumes };
}

/** All that a new workload can choose from. */
export type Catalog = Awaited<ReturnType<typeof load>>;

export const useCatalog = () =>
  useLoad<Catalog>(["catalog"], load, {
    poll: (catalog) => (catalog?.environments.some(({ state }) => state === "building") ? POLL_MS : false),
  });
