import type { Client, ClientPathsWithMethod, FetchResponse, MaybeOptionalInit } from "openapi-fetch";

import type { components, paths } from "./generated/schema.js";

/** The API's types, by their names in the OpenAPI document. */
export type Schemas = components["schemas"];

type Verb = "get" | "post" | "put" | "patch" | "delete";
type Operation<Path extends keyof paths, V extends Verb> = NonNullable<paths[Path][V]>;
type Success<Result> = Extract<Result, { data: unknown }>;

type Call<V extends Verb> = <
  Path extends ClientPathsWithMethod<Client<paths>, V>,
  Init extends MaybeOptionalInit<paths[Path], V>,
>(
  path: Path,
  ...init: undefined extends MaybeOptionalInit<paths[Path], V> ? [init?: Init] : [init: Init]
) => Promise<Success<FetchResponse<Operation<Path, V>, Init, `${string}/${string}`>>>;

/** The client of openapi-fetch. A refusal is thrown, so a result always has its `data`. */
export type Api = { [V in Verb as Uppercase<V>]: Call<V> } & Client<paths>;
