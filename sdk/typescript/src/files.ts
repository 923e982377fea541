// The forms in which a caller gives files.

export const HANDLER = "handler.py";
/** It is at the top of a virtual environment. */
export const VENV_MARK = "pyvenv.cfg";
const EXTENSION = /\.(json|ubj|pt2|pth?|ts|torchscript|joblib|pkl|pickle|gguf|caffemodel|pdiparams|pdmodel)$/i;

/**
 * One file, the files of an `<input>` or a drop, or files by their paths. In Node, also the path of a file or
 * a folder.
 */
export type Files = string | Blob | Uint8Array | Iterable<File> | Readonly<Record<string, Blob | Uint8Array>>;

/** Read only when its turn comes, so that a large upload needs little memory. */
export interface DiskFile {
  path: string;
  size: number;
}

/** A stretch of a request's body. */
export type Part = Uint8Array | Blob | DiskFile;

export interface NamedFile {
  /** A relative path with `/` between its parts. */
  name: string;
  content: Part;
}

/** Of a job's archive. */
export type Entry = { name: string; mode: number; modified: Date } & (
  { kind: "file"; content: Part } | { kind: "link"; target: string } | { kind: "folder" }
);

export function sizeOf(parts: Part[]): number {
  return parts.reduce((sum, part) => sum + ("size" in part ? part.size : part.byteLength), 0);
}

export function isOneFile(files: Files): files is Blob | Uint8Array {
  return files instanceof Blob || ArrayBuffer.isView(files);
}

export function named(files: Exclude<Files, string | Blob | Uint8Array>): NamedFile[] {
  const pairs =
    Symbol.iterator in files ? Array.from(files, (file) => [pathOf(file), file] as const) : Object.entries(files);
  if (pairs.length === 0) throw new TypeError("there are no files to send");
  return pairs.map(([name, content]) => {
    if (!name) throw new TypeError("each of several files needs a name");
    if (!isOneFile(content)) throw new TypeError(`${name} must be a Blob or a Uint8Array`);
    return { name, content };
  });
}

/** A folder that was chosen in a browser stands for its contents, as one on a disk does. */
function pathOf(file: File): string {
  return file.webkitRelativePath ? file.webkitRelativePath.replace(/^[^/]*\//, "") : file.name;
}

export function asEntry(file: NamedFile): Entry {
  return { ...file, kind: "file", mode: 0o644, modified: new Date() };
}

/** Without hidden files, Python's caches and virtual environments. */
export function portable(files: NamedFile[]): NamedFile[] {
  const marks = files.filter(({ name }) => name.endsWith(`/${VENV_MARK}`));
  const environments = marks.map(({ name }) => name.slice(0, -VENV_MARK.length));
  return files.filter(
    ({ name }) => !/(^|\/)(\.|__pycache__\/)/.test(name) && !environments.some((folder) => name.startsWith(folder)),
  );
}

/** The server tells a model's kind by its file's name, but a tenant's own server gets the file as it is. */
export function mainFileName(given: string, isForServer: boolean): string {
  if (given && isForServer) return given;
  if (/\.py$/i.test(given)) return HANDLER;
  return `model${EXTENSION.exec(given)?.[0].toLowerCase() ?? ".onnx"}`;
}
