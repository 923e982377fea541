// Hashing and sending a body a chunk at a time, whatever its size.

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";

import { type DiskFile, type Part, sizeOf } from "../files.js";
import type { Platform } from "../platform.js";
import { bodyOf } from "../transport.js";

const CHUNK_BYTES = 256 << 10;

export const sha256: Platform["sha256"] = async (parts, signal) => {
  const hash = createHash("sha256");
  for await (const chunk of chunksOf(parts)) {
    signal?.throwIfAborted();
    hash.update(chunk);
  }
  return hash.digest("hex");
};

export const upload: Platform["upload"] = async (request, parts, fetch, onProgress) => {
  const total = sizeOf(parts);
  const chunks = chunksOf(parts);
  const ownFaults: unknown[] = [];
  let sent = 0;
  let isOver = false;
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      try {
        if (isOver) throw new Error("the upload is over");
        const { done, value } = await chunks.next();
        if (done) {
          controller.close();
          return;
        }
        sent += value.length;
        onProgress?.({ sent, total });
        controller.enqueue(value);
      } catch (error) {
        ownFaults.push(error);
        throw error;
      }
    },
  });
  request.headers.set("Content-Length", String(total));
  // Unless it is told that there is neither a redirect nor a window, fetch keeps a copy of all that it sends.
  const init = { body, duplex: "half", redirect: "error", window: null } as const;
  try {
    const response = await fetch(new Request(request, init));
    // The reply is taken whole, as ending the body below would end that too.
    await bodyOf(response.clone(), request);
    return response;
  } catch (error) {
    // A file that cannot be read is no fault of the connection.
    throw ownFaults[0] ?? error;
  } finally {
    // After an early refusal, fetch would read on to the end.
    isOver = true;
    await chunks.return();
  }
};

async function* chunksOf(parts: Part[]): AsyncGenerator<Uint8Array, void> {
  for (const part of parts) {
    if ("path" in part && !(part instanceof Blob)) {
      yield* chunksOnDisk(part);
      continue;
    }
    for (let at = 0; at < sizeOf([part]); at += CHUNK_BYTES) {
      const end = at + CHUNK_BYTES;
      yield part instanceof Blob ? new Uint8Array(await part.slice(at, end).arrayBuffer()) : part.subarray(at, end);
    }
  }
}

/** Exactly the size that was announced, so that a file that is still growing does no harm. */
async function* chunksOnDisk({ path, size }: DiskFile): AsyncGenerator<Uint8Array, void> {
  if (size === 0) return;
  const stream = createReadStream(path, { end: size - 1, highWaterMark: CHUNK_BYTES });
  yield* stream as AsyncIterable<Uint8Array>;
  if (stream.bytesRead < size) throw new Error(`${path} has shrunk while it was being sent`);
}
