export type { Schemas } from "./api.js";
export { Client } from "./client.js";
export { AnserError, ConnectionError, type ErrorCode, IndexFailedError, JobFailedError } from "./errors.js";
export type { Files } from "./files.js";
export type { components, operations, paths } from "./generated/schema.js";
export type { Indexes } from "./indexes.js";
export type {
  BatchOptions,
  CallOptions,
  ClientOptions,
  DeployOptions,
  InferOptions,
  LogOptions,
  Progress,
  RunOptions,
  SearchBatchOptions,
  SearchOptions,
  UploadOptions,
  UpsertOptions,
  UsageOptions,
  VersionOptions,
} from "./options.js";
export type { Datatype, InputTensor, Tensor } from "./tensors.js";
export type { NewVector, Query, StoredVector } from "./vectors.js";
