// What a project's ignore files leave out of an upload.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, relative, sep } from "node:path";

import ignore, { type Ignore } from "ignore";

/** An ignore file, whose patterns are relative to `base`. */
interface Layer {
  base: string;
  patterns: Ignore;
}

/** The rules that hold in one folder. `.anserignore` ranks above Git's files, and a nearer file above a farther. */
export class IgnoreRules {
  readonly #anser: Layer[];
  readonly #git: Layer[];

  private constructor(anser: Layer[], git: Layer[]) {
    this.#anser = anser;
    this.#git = git;
  }

  /** Outside a repository, neither the files above `folder` nor the user's global one are the project's. */
  static async of(folder: string): Promise<IgnoreRules> {
    const top = repositoryOf(folder);
    if (top === undefined) return new IgnoreRules([], []).within(folder);
    if (top !== folder) return (await IgnoreRules.of(dirname(folder))).within(folder);
    const excludes = [await layers(top, join(top, ".git/info/exclude")), await layers(top, await globalFile())];
    return new IgnoreRules([], excludes.flat()).within(top);
  }

  /** The rules of a folder directly below. */
  async within(folder: string): Promise<IgnoreRules> {
    const descend = async (name: string, above: Layer[]) => [
      ...(await layers(folder, join(folder, name))),
      ...above.map((layer) => admitting(layer, folder)),
    ];
    return new IgnoreRules(await descend(".anserignore", this.#anser), await descend(".gitignore", this.#git));
  }

  excludes(path: string, isFolder: boolean): boolean {
    for (const layer of [...this.#anser, ...this.#git]) {
      const { ignored, unignored } = layer.patterns.test(nameIn(layer, path, isFolder));
      if (ignored || unignored) return ignored;
    }
    return false;
  }
}

/** A layer that was overruled about a folder would otherwise still exclude all that is in it. */
function admitting(layer: Layer, folder: string): Layer {
  const name = nameIn(layer, folder, true);
  if (!layer.patterns.ignores(name)) return layer;
  const anyFolderThisDeep = `/${name.replace(/[^/]+/g, "*")}`;
  return { base: layer.base, patterns: noPatterns().add(layer.patterns).add(`!${anyFolderThisDeep}`) };
}

function nameIn({ base }: Layer, path: string, isFolder: boolean): string {
  return relative(base, path).replaceAll(sep, "/") + (isFolder ? "/" : "");
}

async function layers(base: string, file: string): Promise<Layer[]> {
  const text = await textOf(file);
  return text ? [{ base, patterns: noPatterns().add(text) }] : [];
}

function noPatterns(): Ignore {
  return ignore({ ignorecase: false, allowRelativePaths: true });
}

function repositoryOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder));
}

async function globalFile(): Promise<string> {
  const configuration = process.env.XDG_CONFIG_HOME ?? join(homedir(), ".config");
  for (const file of [join(homedir(), ".gitconfig"), join(configuration, "git/config")]) {
    const named = /^\s*excludesfile\s*=\s*"?(.+?)"?\s*$/im.exec(await textOf(file))?.[1];
    if (named) return named.replace(/^~/, homedir);
  }
  return join(configuration, "git/ignore");
}

/** One that exists and cannot be read is an error, as going on would upload what it hides. */
async function textOf(file: string): Promise<string> {
  return existsSync(file) ? readFile(file, "utf8") : "";
}
