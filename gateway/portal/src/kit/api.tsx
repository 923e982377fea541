import {
  keepPreviousData,
  QueryCache,
  QueryClient,
  QueryClientProvider,
  useMutation,
  useQuery,
  useQueryClient,
  type UseQueryResult,
} from "@tanstack/react-query";
import { AnserError, Client, type paths } from "anser";
import { createContext, type ReactNode, use, useState } from "react";

import { isSignedOut, useOptionalUser, useSession } from "./session";

const ClientContext = createContext<Client | null>(null);

/** Each tenant has a cache of its own, and every key starts with the user, so nobody sees another's data. */
export function ApiProvider({ tenant, children }: { tenant?: string; children: ReactNode }) {
  const session = useSession();
  const [client] = useState(() => new Client({ url: location.origin, tenant }));
  const [cache] = useState(
    () =>
      new QueryClient({
        queryCache: new QueryCache({ onError: (error) => void (isSignedOut(error) && session.refresh()) }),
        // The client has already retried what is worth it.
        defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
      }),
  );
  return (
    <ClientContext value={client}>
      <QueryClientProvider client={cache}>{children}</QueryClientProvider>
    </ClientContext>
  );
}

/** It names the tenant of the page, if that has one. */
export function useClient(): Client {
  const client = use(ClientContext);
  if (!client) throw new Error("there is no ApiProvider");
  return client;
}

interface Answers<T> {
  get: { responses: { 200: { content: { "application/json": T } } } };
}
export type GetPath = { [P in keyof paths]: paths[P] extends Answers<unknown> ? P : never }[keyof paths];
export type ListPath = { [P in keyof paths]: paths[P] extends Answers<{ items: unknown[] }> ? P : never }[keyof paths];
export type Reply<P extends keyof paths> = paths[P] extends Answers<infer T> ? T : never;
export type Item<P extends keyof paths> = Reply<P> extends { items: (infer T)[] } ? T : never;
export type Params<P extends keyof paths> = paths[P] extends { get: { parameters: infer T } } ? T : never;

export interface Page<T> {
  items: T[];
  next?: string | null;
}

export interface LoadOptions<T> {
  /** Milliseconds between refreshes, or a function that can end them. */
  poll?: number | ((data: T | undefined) => number | false);
  enabled?: boolean;
  /** Shows the last reply while one for other parameters loads. */
  keepPrevious?: boolean;
}

/** Any read. The key must hold whatever `load` depends on. */
export function useLoad<T>(
  key: unknown[],
  load: (client: Client, signal: AbortSignal) => Promise<T>,
  { poll, enabled, keepPrevious }: LoadOptions<T> = {},
): UseQueryResult<T> {
  const client = useClient();
  return useQuery<T>({
    queryKey: [useOptionalUser()?.email, ...key],
    queryFn: ({ signal }) => load(client, signal),
    refetchInterval: typeof poll === "function" ? (query) => poll(query.state.data) : poll,
    placeholderData: keepPrevious ? keepPreviousData : undefined,
    enabled,
  });
}

/** The callers' signatures tie the path to its types, which openapi-fetch cannot do for a generic path. */
async function get<T>(client: Client, path: string, params: unknown, signal: AbortSignal): Promise<T> {
  const send = client.api.GET as unknown as (path: string, init: object) => Promise<{ data: T }>;
  return (await send(path, { params, signal })).data;
}

export function getPage<T>(client: Client, path: string, params: unknown, paging: object, signal: AbortSignal) {
  const given = (params ?? {}) as { query?: object };
  return get<Page<T>>(client, path, { ...given, query: { ...given.query, ...paging } }, signal);
}

export function useGet<P extends GetPath>(path: P, options: LoadOptions<Reply<P>> & { params?: Params<P> } = {}) {
  return useLoad(
    [path, options.params],
    (client, signal) => get<Reply<P>>(client, path, options.params, signal),
    options,
  );
}

/** Every item of a list that takes a cursor, as for a select or a total. */
export function useAll<P extends ListPath>(path: P, options: LoadOptions<Item<P>[]> & { params?: Params<P> } = {}) {
  async function load(client: Client, signal: AbortSignal) {
    const items: Item<P>[] = [];
    let cursor: string | undefined;
    do {
      const page: Page<Item<P>> = await getPage(client, path, options.params, { cursor, limit: 1000 }, signal);
      items.push(...page.items);
      cursor = page.next ?? undefined;
    } while (cursor);
    return items;
  }
  return useLoad([path, options.params, "all"], load, options);
}

/** A write. When it has succeeded, whatever is on the screen is read again. */
export function useAction<Result, Input = void>(act: (input: Input) => Promise<Result>, { refresh = true } = {}) {
  const cache = useQueryClient();
  const session = useSession();
  return useMutation({
    mutationFn: act,
    // A reply can hold a secret.
    gcTime: 0,
    onSuccess: () => void (refresh && cache.invalidateQueries()),
    onError: (error) => void (isSignedOut(error) && session.refresh()),
  });
}

export const isMissing = (error: unknown) => error instanceof AnserError && error.status === 404;
