import type { paths } from "./generated/schema.js";
import type { CallOptions } from "./options.js";
import type { Transport } from "./transport.js";

interface Page<Item> {
  items: Item[];
  next?: string | null;
}

interface Listing<Item> {
  get: { responses: { 200: { content: { "application/json": Page<Item> } } } };
}

export type ListPath = { [Path in keyof paths]: paths[Path] extends Listing<unknown> ? Path : never }[keyof paths];

export type ItemOf<Path extends ListPath> = paths[Path] extends Listing<infer Item> ? Item : never;

type Params<Path extends ListPath> = paths[Path]["get"]["parameters"];

/** Optional, unless the path has a name to fill in. */
export type ListOptions<Path extends ListPath> =
  Params<Path> extends { path: object }
    ? [options: CallOptions & { params: Params<Path> }]
    : [options?: CallOptions & { params?: Params<Path> }];

export async function* listAll<Item>(
  { api }: Transport,
  path: ListPath,
  { params = {}, signal }: CallOptions & { params?: { query?: object } } = {},
): AsyncGenerator<Item, void, undefined> {
  // The caller's side is typed by its path, which here could be any.
  const get = api.GET as (path: string, init: object) => Promise<{ data: Page<Item> }>;
  let { query } = params;
  for (;;) {
    const { data: page } = await get(path, { params: { ...params, query }, signal });
    yield* page.items;
    if (!page.next) return;
    query = { ...query, cursor: page.next };
  }
}
