// Which files a job gets, as the command line chooses them.

import { lstat, readdir, readlink, realpath, stat } from "node:fs/promises";
import { basename, join } from "node:path";

import { type Entry, sizeOf } from "../files.js";
import { IgnoreRules } from "./ignore-rules.js";

const MAX_BYTES = 10 * 2 ** 30;
const MAX_ENTRIES = 1_000_000;

/** One file, or what a folder holds less what its ignore files name. Links within it go as links. */
export async function projectEntries(given: string): Promise<Entry[]> {
  const path = await realpath(given);
  const found = (await stat(path)).isDirectory()
    ? walk(path, "", await IgnoreRules.of(path))
    : entryAt(path, basename(given));
  const entries = [];
  let bytes = 0;
  for await (const entry of found) {
    entries.push(entry);
    if (entry.kind === "file") bytes += sizeOf([entry.content]);
    if (bytes > MAX_BYTES || entries.length > MAX_ENTRIES) {
      throw new Error(`${given} has over 10 GiB or a million files; name some in .anserignore, or use a volume`);
    }
  }
  return entries;
}

async function* walk(folder: string, prefix: string, rules: IgnoreRules): AsyncGenerator<Entry> {
  const children = await readdir(folder, { withFileTypes: true });
  // The same files then make the same archive, which the server keeps once.
  for (const child of children.sort((one, other) => (one.name < other.name ? -1 : 1))) {
    const path = join(folder, child.name);
    if (child.name === ".git" || rules.excludes(path, child.isDirectory())) continue;
    yield* entryAt(path, prefix + child.name);
    if (child.isDirectory()) yield* walk(path, `${prefix}${child.name}/`, await rules.within(path));
  }
}

/** Nothing for a socket, a pipe or a device. */
async function* entryAt(path: string, name: string): AsyncGenerator<Entry> {
  const kind = await lstat(path);
  const common = { name, mode: kind.mode & 0o777, modified: kind.mtime };
  if (kind.isFile()) yield { ...common, kind: "file", content: { path, size: kind.size } };
  if (kind.isDirectory()) yield { ...common, kind: "folder" };
  if (kind.isSymbolicLink()) yield { ...common, kind: "link", target: await readlink(path) };
}
