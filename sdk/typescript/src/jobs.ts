import type { Api, Schemas } from "./api.js";
import { AnserError, ConnectionError, JobFailedError } from "./errors.js";
import { readLog } from "./logs.js";
import type { RunOptions } from "./options.js";
import { patiently, sleep } from "./retries.js";
import type { Transport } from "./transport.js";
import { projectEntries, uploadArchive } from "./uploads.js";

type Job = Schemas["Workload"];

const ENDED: Job["state"][] = ["succeeded", "failed", "cancelled"];
const FIRST_POLL_MS = 100;
const SLOWEST_POLL_MS = 2_000;

export async function runJob(transport: Transport, command: readonly string[], options: RunOptions): Promise<Job> {
  const { files, onProgress, onLog, wait = true, signal, ...fields } = options;
  const { api } = transport;
  const entries = files === undefined ? null : await projectEntries(files);
  const archive = entries && (await uploadArchive(transport, entries, { onProgress, signal }));
  signal?.throwIfAborted();
  // Not to be aborted: a job whose name never arrived could not be cancelled.
  const { data: queued } = await api.POST("/api/v1/jobs", { body: { ...fields, command: [...command], archive } });
  return wait ? seeThrough(transport, queued.name, { onLog, signal }) : queued;
}

/** Returns the job once it has succeeded, and cancels it if the caller gives up. */
export async function seeThrough(transport: Transport, name: string, { onLog, signal }: RunOptions): Promise<Job> {
  const { api } = transport;
  try {
    if (onLog) {
      for await (const text of readLog(transport, "job", name, { follow: true, signal })) onLog(text);
    }
    const job = await untilEnded(api, name, signal);
    if (job.state !== "succeeded") throw new JobFailedError(job);
    return job;
  } catch (error) {
    if (!signal?.aborted && (error instanceof AnserError || error instanceof ConnectionError)) {
      error.message += ` (the job ${name} may still be running)`;
    } else if (!(error instanceof JobFailedError)) {
      // It would go on costing money, with nobody waiting for it.
      await api.POST("/api/v1/jobs/{name}/cancel", { params: { path: { name } } });
    }
    throw error;
  }
}

async function untilEnded(api: Api, name: string, signal: AbortSignal | undefined): Promise<Job> {
  const read = () => api.GET("/api/v1/jobs/{name}", { params: { path: { name } }, signal });
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(1.2 * pause, SLOWEST_POLL_MS)) {
    const { data: job } = await patiently(read, signal);
    if (ENDED.includes(job.state)) return job;
    await sleep(pause, signal);
  }
}
