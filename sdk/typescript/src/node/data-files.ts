// Which files a batch gets. Unlike a project, data is sent though .gitignore names it.

import { stat } from "node:fs/promises";
import { basename, join } from "node:path";

import type { NamedFile } from "../files.js";
import { portableFiles } from "./model-files.js";

export async function dataFiles(given: string): Promise<NamedFile[]> {
  const file = async (name: string, path: string) => ({ name, content: { path, size: (await stat(path)).size } });
  if (!(await stat(given)).isDirectory()) return [await file(basename(given), given)];
  return Promise.all((await portableFiles(given, "")).map((name) => file(name, join(given, name))));
}
