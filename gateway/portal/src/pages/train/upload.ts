// Sending the data of a recipe or a batch as its job's archive.

import { Client, type Progress } from "anser";
import { browser } from "anser/src/browser";
import { tar } from "anser/src/tar";
import { useEffect, useRef, useState } from "react";

import { useTenant } from "@/kit";

import { isHidden } from "../models/chosenFiles";
import { sha256 } from "./sha256";

/** In the job's working folder, where `anser train` puts it too. */
const FOLDER = "data";
/** The server forgets an unused archive after an hour. */
const REUSE_MS = 30 * 60_000;

export type UploadProgress = Progress & { stage: "Reading" | "Uploading" };

const pathOf = (file: File) => file.webkitRelativePath || file.name;

/** A chosen folder brings along the likes of `.DS_Store`. Its own name may start with a dot. */
export const withoutHidden = (files: File[]) =>
  files.filter(({ webkitRelativePath }) => !isHidden(webkitRelativePath.replace(/^[^/]*/, "")));

/** Of the file or the folder that was chosen. */
export const nameOf = ([first]: File[]) => (first ? pathOf(first).replace(/\/.*/s, "") : "");

export const placeOf = (files: File[]) => `${FOLDER}/${nameOf(files)}`;

export const sizeOf = (files: File[]) => files.reduce((sum, { size }) => sum + size, 0);

/** In order and without times, so that the same data has the same hash in a model's lineage. */
function pack(files: File[]): Blob {
  const entries = files
    .map((content) => ({ name: `${FOLDER}/${pathOf(content)}`, content }))
    .sort((one, other) => (one.name < other.name ? -1 : 1))
    .map((file) => ({ ...file, kind: "file" as const, mode: 0o644, modified: new Date(0) }));
  return new Blob(tar(entries) as BlobPart[]);
}

async function send(tenant: string, files: File[], signal: AbortSignal, report: (progress: UploadProgress) => void) {
  const archive = pack(files);
  const hash = await sha256(archive, (sent) => {
    signal.throwIfAborted();
    report({ stage: "Reading", sent, total: archive.size });
  });
  // The body joins the call only here, where its progress can be followed.
  const withBody = (request: Request) =>
    browser.upload(request, [archive], fetch, (progress) => report({ stage: "Uploading", ...progress }));
  await new Client({ url: location.origin, tenant, fetch: withBody }).api.PUT("/api/v1/archives/{sha256}", {
    params: { path: { sha256: hash } },
    headers: { "Content-Type": "application/x-tar" },
    signal,
  });
  return hash;
}

/** `upload` returns the archive's SHA-256. Leaving the page stops it. */
export function useUpload() {
  const { name: tenant } = useTenant();
  const [progress, setProgress] = useState<UploadProgress>();
  const running = useRef<AbortController>(null);
  const last = useRef<{ files: File[]; hash: string; at: number }>(null);
  useEffect(() => () => running.current?.abort(), []);

  async function upload(files: File[]): Promise<string> {
    // A form that was refused for another field is sent again with the same files.
    if (last.current?.files === files && Date.now() - last.current.at < REUSE_MS) return last.current.hash;
    running.current = new AbortController();
    try {
      const hash = await send(tenant, files, running.current.signal, setProgress);
      last.current = { files, hash, at: Date.now() };
      return hash;
    } finally {
      setProgress(undefined);
    }
  }
  return { upload, progress, stop: () => running.current?.abort(new Error("the upload was stopped")) };
}
