import type { Schemas } from "./api.js";
import type { Files } from "./files.js";
import type { operations } from "./generated/schema.js";

export interface ClientOptions {
  /** The default is the page's origin. In Node it is `ANSER_URL`, or else `http://127.0.0.1:8080`. */
  url?: string | undefined;
  /** A key or a token. Without one, a page's cookie signs. In Node the default is `ANSER_API_KEY`. */
  apiKey?: string | undefined;
  /** The tenant that a signed-in user acts in; a key names its own. In Node the default is `ANSER_TENANT`. */
  tenant?: string | undefined;
  /** Sends each request, except a browser's upload with `onProgress`, which needs XMLHttpRequest. */
  fetch?: ((request: Request) => Promise<Response>) | undefined;
  /** How often a call is repeated, where that is safe. The default is 4. */
  retries?: number | undefined;
}

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** In bytes, or for an index in vectors. `sent` starts again if the upload is repeated. */
export interface Progress {
  sent: number;
  total: number;
}

export interface UploadOptions extends CallOptions {
  onProgress?: ((progress: Progress) => void) | undefined;
}

export interface VersionOptions extends UploadOptions {
  /** How a handler or a framework's file is run, or which server to start. */
  program?: Schemas["Program"] | undefined;
}

export interface DeployOptions extends VersionOptions, Omit<Schemas["Deployment"], "model" | "version"> {}

export interface RunOptions extends UploadOptions, Omit<Schemas["NewJob"], "command" | "archive"> {
  /** What the job finds in its working folder. The default is nothing. */
  files?: Files | undefined;
  /** Gets the job's output as it is written. */
  onLog?: ((text: string) => void) | undefined;
  /** With `false`, the call returns once the job is queued. */
  wait?: boolean | undefined;
}

export interface BatchOptions extends Omit<RunOptions, "files">, Omit<Schemas["Batch"], "data" | "job"> {}

export interface InferOptions<Output extends string = string> extends CallOptions {
  /** The default is whichever the endpoint chooses. */
  version?: number | undefined;
  /** The default is all of them. */
  outputs?: readonly Output[] | undefined;
}

export interface UpsertOptions extends CallOptions {
  /** The default is 2,000. A write also ends at 4 MiB, or at 256 texts to embed. */
  vectorsPerWrite?: number | undefined;
  /** Is called after each write, and counts vectors. */
  onProgress?: ((progress: Progress) => void) | undefined;
}

export interface SearchOptions extends CallOptions, Pick<Schemas["Search"], "k" | "filter" | "expansion"> {}

export interface SearchBatchOptions extends SearchOptions {
  /** The default is 1,000. Under a rate limit, it must be within the burst. */
  queriesPerCall?: number | undefined;
}

export interface LogOptions extends CallOptions {
  /** Goes on until the workload has ended, or the endpoint is deleted. */
  follow?: boolean | undefined;
  /** How many bytes to skip. */
  offset?: number | undefined;
}

export type UsageOptions = CallOptions & NonNullable<operations["get_usage"]["parameters"]["query"]>;
