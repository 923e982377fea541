/** The API takes a program and its arguments, and people type a shell's script. */
export const commandOf = (script: string) => ["sh", "-c", script];

const QUOTED = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/gs;
const WORD = new RegExp(`(?:${QUOTED.source}|[^\\s'"\\\\])+`, "gs");

const unquoted = (_: string, single?: string, double?: string, escaped?: string) =>
  single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? "";

/** For arguments that no shell reads. Quotes and backslashes work as in one, and nothing is expanded. */
export const splitWords = (text: string) =>
  (text.replaceAll("\\\n", "").match(WORD) ?? []).map((word) => word.replace(QUOTED, unquoted));

export const checkQuotes = (text: string) =>
  /['"]/.test(text.replace(QUOTED, "")) ? "A quotation mark is not closed." : undefined;

const quote = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** As it would be typed in a shell. */
export function formatCommand(command: string[]): string {
  const [program, flag, script, ...rest] = command;
  return program === "sh" && flag === "-c" && script && rest.length === 0 ? script : command.map(quote).join(" ");
}
