import { type Content, isPublic, type Operation } from "./document";
import { exampleOf, type Named, resolve } from "./schemas";

function bodyOptions(content: Content, named: Named): string[] {
  const [type, { schema = {} } = {}] = Object.entries(content)[0] ?? [];
  if (!type) return [];
  const header = `-H "Content-Type: ${type}"`;
  const { properties, oneOf } = resolve(schema, named);
  if (type !== "application/json") return [header, "--data-binary @FILE"];
  if (!properties && !oneOf && !schema.$ref) return [header, "-d @FILE"];
  return [header, `-d '${JSON.stringify(exampleOf(schema, named)).replaceAll("'", `'\\''`)}'`];
}

/** Words in capitals are for the reader to replace. */
export function curlOf(operation: Operation, url: string, named: Named): string {
  const { method, path, parameters = [], requestBody, responses } = operation;
  const query = parameters
    .filter((it) => it.in === "query" && it.required)
    .map(({ name }) => `${name}=${name.toUpperCase()}`);
  const address = url + path.replace(/\{(\w+)\}/g, (_, name: string) => name.toUpperCase());
  const replies = Object.values(responses).flatMap(({ content = {} }) => Object.keys(content));
  return [
    `curl${method === "GET" ? "" : ` -X ${method}`} ${query.length ? `'${address}?${query.join("&")}'` : address}`,
    ...(isPublic(operation) ? [] : ['-H "Authorization: Bearer $ANSER_API_KEY"']),
    ...bodyOptions(requestBody?.content ?? {}, named),
    ...(replies.some((type) => !/json|^text\//.test(type)) ? ["-o FILE"] : []),
  ].join(" \\\n  ");
}
