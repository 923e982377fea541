// What a file picker or a drop gives, as a model's files.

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

const asName = (text: string) =>
  text
    .replace(/\.(onnx|ubj|json)$/i, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+/, "")
    .slice(0, 128);

/** A folder that was chosen alone stands for its contents, and names the model. */
function choice(found: ModelFile[]): Choice {
  const [folder = ""] = found[0]?.path.match(/^[^/]+\//) ?? [];
  const root = found.every(({ path }) => path.startsWith(folder)) ? folder : "";
  const files = found
    .map(({ path, file }) => ({ path: path.slice(root.length), file }))
    .filter(({ path }) => !isHidden(path))
    .sort((one, other) => other.file.size - one.file.size);
  const main = files.find(({ path }) => /\.(onnx|ubj)$/i.test(path)) ?? files[0];
  return { name: asName(root.slice(0, -1) || (main?.file.name ?? "")), files };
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
