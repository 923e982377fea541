import { ConnectionError } from "./errors.js";
import type { Part } from "./files.js";
import { hex } from "./hex.js";
import type { Progress } from "./options.js";
import type { Platform } from "./platform.js";

export const browser: Platform = {
  defaults: () => ({ url: typeof location === "undefined" ? undefined : location.origin }),
  modelFiles: refusePath,
  dataFiles: refusePath,
  projectEntries: refusePath,

  async sha256(parts) {
    if (!Reflect.has(crypto, "subtle")) throw new TypeError("a job's files need a page on HTTPS or localhost");
    return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", await joined(parts).arrayBuffer())));
  },

  async upload(request, parts, fetch, onProgress) {
    const body = joined(parts);
    // fetch can report progress only by streaming the body, which browsers refuse over HTTP/1.1.
    if (onProgress && typeof XMLHttpRequest !== "undefined") return sendWithProgress(request, body, onProgress);
    const response = await fetch(new Request(request, { body }));
    if (response.ok) onProgress?.({ sent: body.size, total: body.size });
    return response;
  },
};

function refusePath(): never {
  throw new TypeError("only Node can read a path; give Files or Blobs");
}

/** No part is on a disk, as paths are refused. */
function joined(parts: Part[]): Blob {
  return new Blob(parts as BlobPart[]);
}

async function sendWithProgress(
  { method, url, headers, signal }: Request,
  body: Blob,
  onProgress: (progress: Progress) => void,
): Promise<Response> {
  signal.throwIfAborted();
  const xhr = new XMLHttpRequest();
  xhr.open(method, url);
  headers.forEach((value, name) => {
    xhr.setRequestHeader(name, value);
  });
  xhr.upload.onprogress = ({ loaded }) => {
    onProgress({ sent: loaded, total: body.size });
  };
  const abort = () => {
    xhr.abort();
  };
  signal.addEventListener("abort", abort);
  await new Promise((resolve) => {
    xhr.onloadend = resolve;
    xhr.send(body);
  });
  signal.removeEventListener("abort", abort);

  if (xhr.status === 0) throw new ConnectionError(url, undefined);
  const retryAfter = xhr.getResponseHeader("Retry-After");
  return new Response(xhr.responseText || null, {
    status: xhr.status,
    statusText: xhr.statusText,
    headers: retryAfter === null ? {} : { "Retry-After": retryAfter },
  });
}
