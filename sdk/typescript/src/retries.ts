// When a call may be made again, and after how long.

import { AnserError, ConnectionError, member } from "./errors.js";

const FIRST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 8_000;
/** A caller would rather hear of a longer wait than sit through it. */
const LONGEST_RETRY_AFTER_MS = 60_000;
/** How long the server may be away while a workload is followed. */
const PATIENCE_MS = 5 * 60_000;
const NEVER_CONNECTED: unknown[] = ["ECONNREFUSED", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** `deferred`: nothing was done, and later it may be. `unknown`: it may have been done. `final`: the answer is no. */
export type Fate = "deferred" | "unknown" | "final";

export function fateOf(error: unknown): Fate {
  if (error instanceof ConnectionError) {
    // Only Node tells why.
    return NEVER_CONNECTED.includes(member(member(error.cause, "cause"), "code")) ? "deferred" : "unknown";
  }
  if (!(error instanceof AnserError)) return "final";
  if (error.status === 408 || error.status === 429 || error.code === "request_in_progress") return "deferred";
  // A proxy also says these when it loses the server in the middle of a call.
  return [502, 503, 504].includes(error.status) ? "unknown" : "final";
}

/** Milliseconds to wait after `earlier` failures and this one, or nothing if the server asks for too long. */
export function backoff(earlier: number, error: unknown): number | undefined {
  const asked = error instanceof AnserError ? 1000 * (error.retryAfter ?? 0) : 0;
  if (asked > LONGEST_RETRY_AFTER_MS) return undefined;
  // The random half keeps clients that failed together from coming back together.
  const half = Math.min(FIRST_BACKOFF_MS * 2 ** earlier, LONGEST_BACKOFF_MS) / 2;
  return Math.max(asked, half) + Math.random() * half;
}

/** Repeats a read for as long as a restart of the server may take. */
export async function patiently<T>(read: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let failures = 0; ; failures++) {
    try {
      return await read();
    } catch (error) {
      const wait = backoff(failures, error);
      if (fateOf(error) === "final" || wait === undefined || Date.now() > deadline) throw error;
      await sleep(wait, signal);
    }
  }
}

export async function sleep(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    signal?.addEventListener("abort", wake);
  });
  signal?.throwIfAborted();
}
