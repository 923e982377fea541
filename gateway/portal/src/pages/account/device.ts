import type { Schemas } from "anser";

// The first match counts, as Edge also claims to be Chrome, Chrome to be Safari, and Android to be Linux.
const BROWSERS = {
  Edge: /Edg\w*\//,
  Opera: /OPR\//,
  Firefox: /Firefox|FxiOS/,
  Chrome: /Chrome|CriOS/,
  Safari: /Safari/,
};
const SYSTEMS = {
  Android: /Android/,
  iOS: /iPhone|iPad/,
  ChromeOS: /CrOS/,
  macOS: /Macintosh/,
  Windows: /Windows/,
  Linux: /Linux/,
};

/** "Firefox on Linux", or "Command line on" a machine's name. */
export function describeDevice({ kind, device }: Schemas["SignIn"]): string {
  const among = (names: Record<string, RegExp>) => Object.entries(names).find(([, mark]) => mark.test(device))?.[0];
  const [program, place] =
    kind === "command_line" ? ["Command line", device] : [among(BROWSERS) ?? (device || "Unknown"), among(SYSTEMS)];
  return place ? `${program} on ${place}` : program;
}
