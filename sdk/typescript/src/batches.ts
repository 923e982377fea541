// Running an endpoint over a file, and reading the results.

import type { Schemas } from "./api.js";
import { asEntry, type Files, isOneFile, named, type NamedFile } from "./files.js";
import { seeThrough } from "./jobs.js";
import { chunksOf } from "./logs.js";
import type { BatchOptions, CallOptions } from "./options.js";
import { platform } from "./platform.js";
import type { Transport } from "./transport.js";
import { fileInTar } from "./untar.js";
import { uploadArchive } from "./uploads.js";

export async function runBatch(
  transport: Transport,
  name: string,
  data: Files,
  options: BatchOptions,
): Promise<Schemas["Workload"]> {
  const { onProgress, onLog, wait = true, signal, ...fields } = options;
  const { format = null, keep = [], rows_per_request = null, install = null, ...job } = fields;
  const source =
    typeof data === "string" && isWithinReach(data, job.setup)
      ? { data, job }
      : await uploaded(transport, await dataFiles(data), job, { onProgress, signal });
  signal?.throwIfAborted();
  const body = { ...source, format, keep, rows_per_request, install };
  // Not to be aborted: a job whose name never arrived could not be cancelled.
  const reply = await transport.api.POST("/api/v1/endpoints/{name}/batches", { params: { path: { name } }, body });
  return wait ? seeThrough(transport, reply.data.name, { onLog, signal }) : reply.data;
}

export async function* readResults(
  transport: Transport,
  name: string,
  { signal }: CallOptions,
): AsyncGenerator<Uint8Array, void, undefined> {
  const init = { params: { path: { name } }, parseAs: "stream" as const, signal };
  const { response } = await transport.api.GET("/api/v1/jobs/{name}/output", init);
  yield* fileInTar(chunksOf(response, transport.url, signal), /(^|\/)results\.(jsonl|parquet)$/);
}

function isWithinReach(data: string, setup: BatchOptions["setup"]): boolean {
  const mounts = setup?.volumes?.map(({ volume, path }) => path ?? `/volumes/${volume}`) ?? [];
  return data.startsWith("s3://") || mounts.some((mount) => `${data}/`.startsWith(mount.replace(/\/*$/, "/")));
}

async function dataFiles(data: Files): Promise<NamedFile[]> {
  if (typeof data === "string") return platform.dataFiles(data);
  if (!isOneFile(data)) return named(data);
  if (!(data instanceof File)) throw new TypeError("a batch's file needs a name, which tells its format");
  return named([data]);
}

async function uploaded(transport: Transport, files: NamedFile[], job: Schemas["NewJob"], options: BatchOptions) {
  const entries = files.map(({ name, content }) => asEntry({ name: `data/${name}`, content }));
  const archive = await uploadArchive(transport, entries, options);
  // By a lone file's name, the server sees whether the job needs any library.
  return { data: (entries.length === 1 ? entries[0]?.name : undefined) ?? "data", job: { ...job, archive } };
}
