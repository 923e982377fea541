import type { Api, Schemas } from "./api.js";
import { readResults, runBatch } from "./batches.js";
import { AnserError } from "./errors.js";
import type { Files } from "./files.js";
import { Indexes } from "./indexes.js";
import { infer } from "./inference.js";
import { runJob } from "./jobs.js";
import { type ItemOf, listAll, type ListOptions, type ListPath } from "./lists.js";
import { type LogKind, readLog } from "./logs.js";
import type {
  BatchOptions,
  CallOptions,
  ClientOptions,
  DeployOptions,
  InferOptions,
  LogOptions,
  RunOptions,
  UsageOptions,
  VersionOptions,
} from "./options.js";
import type { InputTensor, Tensor } from "./tensors.js";
import { Transport } from "./transport.js";
import { uploadModel } from "./uploads.js";

/** Calls one Anser server. A refusal is thrown as `AnserError`, and the lack of an answer as `ConnectionError`. */
export class Client {
  /** The server's address, with no slash at the end. */
  readonly url: string;
  /** Every route, typed by the OpenAPI document: `api.GET("/api/v1/jobs/{name}", { params: { path: { name } } })`. */
  readonly api: Api;
  /** Vector indexes, and the vectors in them. */
  readonly indexes: Indexes;
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
    this.url = this.#transport.url;
    this.api = this.#transport.api;
    this.indexes = new Indexes(this.#transport);
  }

  /** Runs an endpoint's model, and returns its outputs by name. A call that may have been billed is never repeated. */
  infer<Output extends string = string>(
    endpoint: string,
    inputs: Readonly<Record<string, InputTensor>>,
    options: InferOptions<Output> = {},
  ): Promise<Record<Output, Tensor>> {
    return infer(this.#transport, endpoint, inputs, options);
  }

  /** Stores a new version of a model, without serving it. A server needs no files. */
  upload(model: string, files: Files | null, options: VersionOptions = {}): Promise<Schemas["ModelVersion"]> {
    return uploadModel(this.#transport, model, files, options);
  }

  /** Uploads a version of the model `name`, and returns once the endpoint of that name serves it. */
  async deploy(name: string, files: Files | null, options: DeployOptions = {}): Promise<Schemas["Endpoint"]> {
    const { program, onProgress, signal, ...settings } = options;
    const { version } = await this.upload(name, files, { program, onProgress, signal });
    try {
      const body = { ...settings, model: name, version };
      return (await this.api.PUT("/api/v1/endpoints/{name}", { params: { path: { name } }, body, signal })).data;
    } catch (error) {
      if (error instanceof AnserError && error.status < 500) {
        // It would only count against the quota. The deploy's error is the one to report.
        const params = { path: { name, version } };
        await this.api.DELETE("/api/v1/models/{name}/versions/{version}", { params, signal }).catch(() => undefined);
      }
      throw error;
    }
  }

  /**
   * Runs a command as a job, and returns once it has succeeded, or else throws `JobFailedError`. No shell reads the
   * command. Aborting `signal` cancels the job.
   */
  run(command: readonly string[], options: RunOptions = {}): Promise<Schemas["Workload"]> {
    return runJob(this.#transport, command, options);
  }

  /**
   * Runs an endpoint over each row of Parquet or JSON Lines, as a job that is awaited as by `run`. `data` is uploaded,
   * unless it is a path on one of the job's volumes or an `s3://` address.
   */
  batch(endpoint: string, data: Files, options: BatchOptions = {}): Promise<Schemas["Workload"]> {
    return runBatch(this.#transport, endpoint, data, options);
  }

  /** The results file of a batch that has ended, in pieces. */
  results(job: string, options: CallOptions = {}): AsyncGenerator<Uint8Array, void, undefined> {
    return readResults(this.#transport, job, options);
  }

  /** A log, in pieces that need not be whole lines. After a broken connection it goes on where it was. */
  logs(kind: LogKind, name: string, options: LogOptions = {}): AsyncGenerator<string, void, undefined> {
    return readLog(this.#transport, kind, name, options);
  }

  /** The items of any list. A page is fetched when the one before has been read. */
  list<Path extends ListPath>(
    path: Path,
    ...[options]: ListOptions<Path>
  ): AsyncGenerator<ItemOf<Path>, void, undefined> {
    return listAll(this.#transport, path, options);
  }

  /** What has been used and what it costs, by default in this month. */
  async usage({ signal, ...query }: UsageOptions = {}): Promise<Schemas["Usage"]> {
    return (await this.api.GET("/api/v1/usage", { params: { query }, signal })).data;
  }

  /** Credit less charges. */
  async balance({ signal }: CallOptions = {}): Promise<Schemas["Balance"]> {
    return (await this.api.GET("/api/v1/balance", { signal })).data;
  }
}
