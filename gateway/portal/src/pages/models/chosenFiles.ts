// What a file picker or a drop gives, as a model's files.

import { portable } from "anser/src/files";

import { recognise } from "./recognition";

export interface ModelFile {
  /** Within the model. */
  path: string;
  file: File;
}

export interface Choice {
  /** A suggestion for the model's name. */
  name: string;
  /** Largest first. */
  files: ModelFile[];
}

export const isHidden = (path: string) => /(^|\/)\./.test(path);

/** Without what the SDK would leave out, so that the dialog lists what is sent. */
function wanted(files: ModelFile[]): ModelFile[] {
  const kept = new Set(
    portable(files.map(({ path, file }) => ({ name: path, content: file }))).map(({ name }) => name),
  );
  return files.filter(({ path }) => kept.has(path));
}

const stemOf = (path: string) => path.replace(/^.*\//, "").replace(/\.[a-z]\w*$/i, "");

const asName = (text: string) =>
  text
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+/, "")
    .slice(0, 128);

/** A folder that was chosen alone stands for its contents, and names the model. */
function choice(found: ModelFile[]): Choice {
  const [folder = ""] = found[0]?.path.match(/^[^/]+\//) ?? [];
  const root = found.every(({ path }) => path.startsWith(folder)) ? folder : "";
  const within = found.map(({ path, file }) => ({ path: path.slice(root.length), file }));
  const files = wanted(within).sort((one, other) => other.file.size - one.file.size);
  const main = recognise(files.map(({ path }) => path)) ?? files[0];
  return { name: asName(root.slice(0, -1) || stemOf(main?.path ?? "")), files };
}

export const picked = (files: File[]) =>
  choice(files.map((file) => ({ path: file.webkitRelativePath || file.name, file })));

/** Call it within the event, after which a transfer is empty. */
export async function dropped(transfer: DataTransfer): Promise<Choice> {
  const entries = Array.from(transfer.items).flatMap((item) => item.webkitGetAsEntry() ?? []);
  // Files that do not come from a disk have no entries.
  if (entries.length === 0) return picked(Array.from(transfer.files));
  return choice((await Promise.all(entries.map(filesUnder))).flat());
}

async function filesUnder(entry: FileSystemEntry): Promise<ModelFile[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const files: ModelFile[] = [];
  // A reader gives a folder in batches, and then an empty one.
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return files;
    for (const child of batch.filter(({ name }) => !isHidden(name))) files.push(...(await filesUnder(child)));
  }
}
