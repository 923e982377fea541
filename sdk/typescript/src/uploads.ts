// Sending a model's files as a form, and a job's as an archive.

import type { Schemas } from "./api.js";
import {
  asEntry,
  type Entry,
  type Files,
  isOneFile,
  mainFileName,
  named,
  type NamedFile,
  type Part,
  portable,
} from "./files.js";
import { randomHex } from "./hex.js";
import type { UploadOptions, VersionOptions } from "./options.js";
import { platform } from "./platform.js";
import { tar } from "./tar.js";
import type { Transport } from "./transport.js";

export async function uploadModel(
  transport: Transport,
  name: string,
  files: Files | null,
  { program, ...options }: VersionOptions,
): Promise<Schemas["ModelVersion"]> {
  const url = transport.address("/api/v1/models/{name}/versions", { name });
  const boundary = randomHex();
  const isForServer = [program?.preset, program?.command?.length, program?.port].some(Boolean);
  const parts = form(files === null ? [] : await modelFiles(files, isForServer), program, boundary);
  const type = `multipart/form-data; boundary=${boundary}`;
  const response = await send(transport, { method: "POST", url, type, parts }, options);
  return (await response.json()) as Schemas["ModelVersion"];
}

/** Returns the SHA-256 by which a job names the archive. */
export async function uploadArchive(transport: Transport, entries: Entry[], options: UploadOptions): Promise<string> {
  const parts = tar(entries);
  const sha256 = await platform.sha256(parts, options.signal);
  const url = transport.address("/api/v1/archives/{sha256}", { sha256 });
  await send(transport, { method: "PUT", url, type: "application/x-tar", parts }, options);
  return sha256;
}

async function send(
  transport: Transport,
  { method, url, type, parts }: { method: string; url: string; type: string; parts: Part[] },
  { signal, onProgress }: UploadOptions,
): Promise<Response> {
  // A server that refuses a large upload hangs up on it, which would hide a wrong key.
  await transport.api.GET("/api/v1/whoami", { signal });
  const request = new Request(url, { method, headers: { "Content-Type": type }, signal });
  return transport.send(request, (signed) => platform.upload(signed, parts, transport.fetch, onProgress));
}

async function modelFiles(files: Files, isForServer: boolean): Promise<NamedFile[]> {
  if (typeof files === "string") return platform.modelFiles(files, isForServer);
  if (isOneFile(files)) {
    return [{ name: mainFileName(files instanceof File ? files.name : "", isForServer), content: files }];
  }
  // A chosen folder brings along the likes of `.git`.
  return Symbol.iterator in files ? portable(named(files)) : named(files);
}

export async function projectEntries(files: Files): Promise<Entry[]> {
  if (typeof files === "string") return platform.projectEntries(files);
  if (isOneFile(files)) {
    if (!(files instanceof File)) throw new TypeError("a job's file needs a name");
    return projectEntries([files]);
  }
  return named(files).map(asEntry);
}

/** `FormData` would not tell its length, nor take a file that is still on the disk. */
function form(files: NamedFile[], program: VersionOptions["program"], boundary: string): Part[] {
  const encode = (text: string) => new TextEncoder().encode(text);
  const parts = files.flatMap(({ name, content }) => {
    if (/["\\\p{Cc}]/u.test(name)) throw new TypeError(`${JSON.stringify(name)} is a name that cannot be sent`);
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="files"; filename="${name}"\r\n\r\n`;
    return [encode(head), content, encode("\r\n")];
  });
  const head = `--${boundary}\r\nContent-Disposition: form-data; name="program"\r\n\r\n`;
  const programPart = program ? [encode(`${head}${JSON.stringify(program)}\r\n`)] : [];
  return [...programPart, ...parts, encode(`--${boundary}--\r\n`)];
}
