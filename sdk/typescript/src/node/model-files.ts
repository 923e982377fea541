// Which files a deploy sends, as the command line chooses them.
// A model may have come from anywhere, so nothing that it or a link names outside its own folder is read.

import { existsSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { basename, dirname, join, posix, sep } from "node:path";

import { mainFileName, type NamedFile } from "../files.js";
import { externalData } from "./onnx.js";

const TOKENIZER = "tokenizer.json";
const LABELS = "labels.txt";
const COMPANIONS = [TOKENIZER, "tokenizer_config.json", "config.json", "sentence_bert_config.json", "modules.json"];

export async function modelFiles(path: string): Promise<NamedFile[]> {
  const kind = await stat(path);
  if (kind.isDirectory()) return inFolder(path);
  if (!kind.isFile()) throw new Error(`${path} is neither a file nor a folder`);

  const folder = dirname(path);
  const beside = new Set(externalData(path));
  if (existsSync(join(folder, LABELS))) beside.add(LABELS);
  return [{ name: mainFileName(path), content: { path, size: kind.size } }, ...(await allInside(folder, beside))];
}

async function inFolder(folder: string): Promise<NamedFile[]> {
  const names = await visibleFiles(folder, "");
  if (names.length === 0) throw new Error(`${folder} holds no files`);
  const main = mainAmong(names);
  if (main === undefined || !names.includes(TOKENIZER)) return allInside(folder, names);

  // A repository of Hugging Face, most of which is other forms of the same model.
  const besideMain = (name: string) => posix.join(posix.dirname(main), name);
  const companions = names.filter(
    (name) => COMPANIONS.includes(name) || name.endsWith("Pooling/config.json") || name === besideMain(LABELS),
  );
  const weights = externalData((await inside(folder, main)).content.path).map(besideMain);
  return allInside(folder, new Set([main, ...companions, ...weights]));
}

async function visibleFiles(folder: string, prefix: string): Promise<string[]> {
  const names = [];
  for (const entry of await readdir(join(folder, prefix), { withFileTypes: true })) {
    if (entry.name.startsWith(".")) continue;
    const name = prefix + entry.name;
    names.push(entry.isDirectory() ? await visibleFiles(folder, `${name}/`) : name);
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
