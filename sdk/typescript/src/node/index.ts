// The entry in Node, which adds the environment and the file system.

import { setPlatform } from "../platform.js";
import { dataFiles } from "./data-files.js";
import { modelFiles } from "./model-files.js";
import { projectEntries } from "./project.js";
import { sha256, upload } from "./streaming.js";

export * from "../index.js";

function variable(name: string): string | undefined {
  const value = process.env[name]?.trim();
  return value === "" ? undefined : value;
}

setPlatform({
  defaults: () => ({
    url: variable("ANSER_URL") ?? "http://127.0.0.1:8080",
    apiKey: variable("ANSER_API_KEY"),
    tenant: variable("ANSER_TENANT"),
  }),
  modelFiles,
  dataFiles,
  projectEntries,
  sha256,
  upload,
});
