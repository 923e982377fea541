// Which files a deploy sends, as the command line chooses them.
// A model may have come from anywhere, so nothing that it or a link names outside its own folder is read.

import { existsSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { basename, dirname, extname, join, posix, sep } from "node:path";

import { HANDLER, mainFileName, type NamedFile, VENV_MARK } from "../files.js";
import { externalData } from "./onnx.js";

const TOKENIZER = "tokenizer.json";
const LABELS = "labels.txt";
const CONFIGS = ["task.json", "tokenizer_config.json", "config.json", "sentence_bert_config.json", "modules.json"];
const COMPANIONS = [TOKENIZER, ...CONFIGS];
/** The names that a file's other half may have, with `*` for its stem. */
const PARTNERS: Partial<Record<string, string[]>> = {
  [HANDLER]: ["requirements.txt"],
  "model.caffemodel": ["*.prototxt", "deploy.prototxt"],
  "model.pdiparams": ["*.json", "*.pdmodel"],
  "model.pdmodel": ["*.pdiparams"],
  "model.json": ["*.pdiparams"],
};

export async function modelFiles(path: string, isForServer: boolean): Promise<NamedFile[]> {
  const kind = await stat(path);
  if (kind.isDirectory()) return inFolder(path, isForServer);
  if (!kind.isFile()) throw new Error(`${path} is neither a file nor a folder`);

  const main = { name: mainFileName(basename(path), isForServer), content: { path, size: kind.size } };
  if (isForServer) return [main];
  const folder = dirname(path);
  if (basename(path) === "saved_model.pb") return inFolder(folder, false);
  const beside = new Set(main.name === "model.onnx" ? externalData(path) : []);
  if (existsSync(join(folder, LABELS))) beside.add(LABELS);
  return [main, ...(await partner(path, main.name)), ...(await allInside(folder, beside))];
}

async function partner(path: string, sentAs: string): Promise<NamedFile[]> {
  const names = PARTNERS[sentAs]?.map((name) => name.replace("*", () => basename(path, extname(path))));
  const name = names?.find((it) => existsSync(join(dirname(path), it)));
  if (name === undefined) return [];
  return [{ ...(await inside(dirname(path), name)), name: sentAs === HANDLER ? name : `model${extname(name)}` }];
}

async function inFolder(folder: string, isForServer: boolean): Promise<NamedFile[]> {
  const names = await portableFiles(folder, "");
  if (names.length === 0) throw new Error(`${folder} holds no files`);
  const main = isForServer || names.includes(HANDLER) ? undefined : mainAmong(names);
  if (main === undefined || !names.includes(TOKENIZER)) return allInside(folder, names);

  // A repository of Hugging Face, most of which is other forms of the same model.
  const besideMain = (name: string) => posix.join(posix.dirname(main), name);
  const companions = names.filter(
    (name) => COMPANIONS.includes(name) || name.endsWith("Pooling/config.json") || name === besideMain(LABELS),
  );
  const weights = externalData((await inside(folder, main)).content.path).map(besideMain);
  return allInside(folder, new Set([main, ...companions, ...weights]));
}

/** Without hidden files, Python's caches and virtual environments. */
export async function portableFiles(folder: string, prefix: string): Promise<string[]> {
  const names = [];
  for (const entry of await readdir(join(folder, prefix), { withFileTypes: true })) {
    const name = prefix + entry.name;
    const isEnvironment = existsSync(join(folder, name, VENV_MARK));
    if (entry.name.startsWith(".") || entry.name === "__pycache__" || isEnvironment) continue;
    names.push(entry.isDirectory() ? await portableFiles(folder, `${name}/`) : name);
  }
  return names.flat().sort();
}

function mainAmong(names: string[]): string | undefined {
  const usual = ["model.onnx", "onnx/model.onnx"].find((name) => names.includes(name));
  const byEnding = [".onnx", ".ubj", "model.json"].map((end) => names.filter((name) => name.endsWith(end)));
  return usual ?? byEnding.find((found) => found.length === 1)?.[0];
}

function allInside(folder: string, names: Iterable<string>): Promise<NamedFile[]> {
  return Promise.all(Array.from(names, (name) => inside(folder, name)));
}

async function inside(folder: string, name: string) {
  const given = join(folder, name);
  const path = await realpath(given);
  if (!belongsTo(await realpath(folder), path)) {
    throw new Error(`${given} is a link that leads outside the model's folder; copy the file there instead`);
  }
  const kind = await stat(path);
  if (!kind.isFile()) throw new Error(`${given} is not a plain file`);
  return { name, content: { path, size: kind.size } };
}

/** Whether `file` is in `folder`, or where Hugging Face's cache keeps what `snapshots/REVISION` links to. */
function belongsTo(folder: string, file: string): boolean {
  const snapshots = [dirname(folder), dirname(dirname(folder))].find((above) => basename(above) === "snapshots");
  const isBlob = snapshots !== undefined && dirname(file) === join(dirname(snapshots), "blobs");
  return isBlob || file.startsWith(join(folder, sep));
}
