/** The API takes a program and its arguments, and people type a shell's script. */
export const commandOf = (script: string) => ["sh", "-c", script];

const quote = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** As it would be typed in a shell. */
export function formatCommand(command: string[]): string {
  const [program, flag, script, ...rest] = command;
  return program === "sh" && flag === "-c" && script && rest.length === 0 ? script : command.map(quote).join(" ");
}
