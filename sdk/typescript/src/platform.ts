// What differs between a browser and Node. Node's entry replaces the default, so that both export one `Client`.

import { browser } from "./browser.js";
import type { Entry, NamedFile, Part } from "./files.js";
import type { ClientOptions, UploadOptions } from "./options.js";
import type { Send } from "./transport.js";

export interface Platform {
  defaults(): Pick<ClientOptions, "url" | "apiKey" | "tenant">;
  modelFiles(path: string, isForServer: boolean): Promise<NamedFile[]>;
  dataFiles(path: string): Promise<NamedFile[]>;
  projectEntries(path: string): Promise<Entry[]>;
  sha256(parts: Part[], signal: AbortSignal | undefined): Promise<string>;
  /** Sends `request` once, with `parts` as its body. */
  upload(request: Request, parts: Part[], fetch: Send, onProgress: UploadOptions["onProgress"]): Promise<Response>;
}

export let platform: Platform = browser;

export function setPlatform(chosen: Platform): void {
  platform = chosen;
}
