// Writes GNU tar as a list of parts, which leaves the files' contents where they are.

import { type Entry, type Part, sizeOf } from "./files.js";

const BLOCK = 512;
const NAME_BYTES = 100;
const TYPE_FLAGS = { file: "0", link: "2", folder: "5" };
const ZEROS = new Uint8Array(2 * BLOCK);
const encoder = new TextEncoder();

interface Header {
  name: string;
  flag: string;
  size: number;
  mode?: number;
  seconds?: number;
  target?: string;
}

export function tar(entries: Entry[]): Part[] {
  return [...entries.flatMap(partsOf), ZEROS];
}

function partsOf(entry: Entry): Part[] {
  const { name, mode } = entry;
  const content = entry.kind === "file" ? [entry.content] : [];
  const target = entry.kind === "link" ? entry.target : "";
  const size = sizeOf(content);
  const seconds = Math.max(0, Math.floor(entry.modified.getTime() / 1000));
  return [
    ...overflow("L", name),
    ...overflow("K", target),
    header({ name, flag: TYPE_FLAGS[entry.kind], size, mode, seconds, target }),
    ...content,
    padding(size),
  ];
}

/** A name that is too long for its header goes before it, as an entry of its own. */
function overflow(flag: "L" | "K", name: string): Part[] {
  const bytes = encoder.encode(`${name}\0`);
  if (bytes.length <= NAME_BYTES) return [];
  return [header({ name: "././@LongLink", flag, size: bytes.length }), bytes, padding(bytes.length)];
}

function header({ name, flag, size, mode = 0, seconds = 0, target = "" }: Header): Uint8Array {
  const block = new Uint8Array(BLOCK);
  const text = (at: number, length: number, value: string) =>
    encoder.encodeInto(value, block.subarray(at, at + length));
  // Twelve digits with no terminator are allowed, and hold a size of up to 64 GiB.
  const octal = (at: number, length: number, value: number) =>
    text(at, length, value.toString(8).padStart(length - 1, "0"));
  text(0, NAME_BYTES, name);
  octal(100, 8, mode);
  octal(108, 8, 0); // The owner
  octal(116, 8, 0); // The group
  octal(124, 12, size);
  octal(136, 12, seconds);
  text(148, 8, " ".repeat(8)); // What the checksum counts for itself
  text(156, 1, flag);
  text(157, NAME_BYTES, target);
  text(257, 8, "ustar  ");
  const checksum = block.reduce((sum, byte) => sum + byte, 0);
  octal(148, 8, checksum);
  return block;
}

function padding(size: number): Uint8Array {
  return ZEROS.subarray(0, (BLOCK - (size % BLOCK)) % BLOCK);
}
