export { Client, type ClientOptions } from "./client.js";
export { AnserError } from "./errors.js";
export type { components, operations, paths } from "./generated/schema.js";
export type { Schemas } from "./api.js";
