export type { Schemas } from "./api.js";
export { Client } from "./client.js";
export { AnserError, ConnectionError, type ErrorCode, JobFailedError } from "./errors.js";
export type { Files } from "./files.js";
export type { components, operations, paths } from "./generated/schema.js";
export type {
  BatchOptions,
  CallOptions,
  ClientOptions,
  DeployOptions,
  InferOptions,
  LogOptions,
  Progress,
  RunOptions,
  UploadOptions,
  UsageOptions,
  VersionOptions,
} from "./options.js";
export type { Datatype, InputTensor, Tensor } from "./tensors.js";
