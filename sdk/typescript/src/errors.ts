import type { Schemas } from "./api.js";

/** For refusals that carry no code, such as a proxy's. */
const CODE_OF_STATUS = {
  400: "invalid_request",
  401: "unauthenticated",
  402: "no_credit",
  403: "forbidden",
  404: "not_found",
  405: "method_not_allowed",
  408: "request_timeout",
  413: "too_large",
  415: "unsupported_encoding",
  429: "rate_limited",
  500: "internal",
  502: "unavailable",
  503: "unavailable",
  504: "deadline_exceeded",
} as const;

/** What went wrong, for programs. A code never changes, but a newer server may have more. */
export type ErrorCode =
  | (typeof CODE_OF_STATUS)[keyof typeof CODE_OF_STATUS]
  | "already_exists"
  | "deploy_failed"
  | "idempotency_key_reused"
  | "in_use"
  | "quota_exceeded"
  | "request_in_progress"
  | "spend_cap_reached"
  | "tenant_suspended"
  | (string & {});

/** The call was refused. */
export class AnserError extends Error {
  override readonly name = "AnserError";
  readonly status: number;
  readonly code: ErrorCode;
  /** The path of the body's field at fault, such as `setup.cpu`, if the server names one. */
  readonly field: string | undefined;
  /** How many seconds the server asks to be left alone. */
  readonly retryAfter: number | undefined;
  /** Set by `indexes.upsert`: how many vectors the writes before this one have stored. */
  declare written?: number;

  constructor(status: number, code: ErrorCode, message: string, field?: string, retryAfter?: number) {
    super(message);
    this.status = status;
    this.code = code;
    this.field = field;
    this.retryAfter = retryAfter;
  }
}

/** No whole reply came, so the call may or may not have taken effect. */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";
  /** Set by `indexes.upsert`: how many vectors the writes before this one have stored. */
  declare written?: number;

  constructor(url: string, cause: unknown) {
    super(`no answer from ${new URL(url).origin}`, { cause });
  }
}

/** A job has ended without success. */
export class JobFailedError extends Error {
  override readonly name = "JobFailedError";
  readonly job: Schemas["Workload"];

  constructor(job: Schemas["Workload"]) {
    super(`the job ${job.name} has not succeeded: ${job.reason ?? job.state}`);
    this.job = job;
  }
}

/** No replica of an index could start. */
export class IndexFailedError extends Error {
  override readonly name = "IndexFailedError";
  readonly index: Schemas["Index"];

  constructor(index: Schemas["Index"]) {
    super(`the index ${index.name} has failed: ${index.failure ?? "no replica could start"}`);
    this.index = index;
  }
}

/** Reads a problem document, an inference error or OpenAI's error. */
export async function refusalIn(response: Response): Promise<AnserError> {
  const { status, statusText, headers } = response;
  const body: unknown = await response.json().catch(() => undefined);
  const openAi = member(body, "error");
  const message = text(body, "detail") ?? text(body, "error") ?? text(openAi, "message");
  const usualCodes: Record<number, ErrorCode> = CODE_OF_STATUS;
  return new AnserError(
    status,
    text(body, "code") ?? text(openAi, "code") ?? usualCodes[status] ?? "unknown",
    message ?? `HTTP ${status} ${statusText}`.trim(),
    text(body, "field"),
    secondsIn(headers.get("Retry-After")),
  );
}

export function member(value: unknown, name: string): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, name) : undefined;
}

function text(value: unknown, name: string): string | undefined {
  const found = member(value, name);
  return typeof found === "string" ? found : undefined;
}

function secondsIn(retryAfter: string | null): number | undefined {
  if (retryAfter === null) return undefined;
  const seconds = /^\d+$/.test(retryAfter) ? Number(retryAfter) : (Date.parse(retryAfter) - Date.now()) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(seconds, 0);
}
