const MAX_CHARACTERS = 500_000;
const MAX_LINES = 5000;
// eslint-disable-next-line no-control-regex -- a terminal's colours, movements and titles
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;

export interface Excerpt {
  text: string;
  /** Whether the log has more before it. */
  isCut: boolean;
}

/** A progress bar redraws its line after a carriage return. */
const lastDrawn = (line: string) => line.replace(ESCAPES, "").split("\r").findLast(Boolean) ?? "";

/** The end of a log, in bounded memory however much is appended. */
export class Tail {
  #raw = "";
  #length = 0;

  append(piece: string) {
    this.#length += piece.length;
    this.#raw = (this.#raw + piece).slice(-MAX_CHARACTERS);
  }

  read(): Excerpt {
    const lines = this.#raw.split("\n");
    const text = lines.slice(-MAX_LINES).map(lastDrawn).join("\n");
    return { text, isCut: this.#length > MAX_CHARACTERS || lines.length > MAX_LINES };
  }
}
