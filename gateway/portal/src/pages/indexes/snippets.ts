// Commands that use an index, by the name of their tab.

import { formatVector } from "./typed";
import type { Index } from "./words";

/** Beyond this many values, jq writes a vector. */
const MAX_WRITTEN_VALUES = 32;
const METADATA = '{"lang": "en"}';
const TEXTS = { stored: "How to reset your password", asked: "I forgot my login" };

/** Ones, which every metric and every storage takes. */
function sampleVector({ dimension }: Index) {
  const isLong = dimension > MAX_WRITTEN_VALUES;
  return { isLong, values: isLong ? `[range(${dimension}) | 1]` : formatVector(Array<number>(dimension).fill(1)) };
}

function curl(url: string, index: Index, path: string, text: string, body: (query: string) => string): string {
  const command = `curl ${url}/api/v1/indexes/${index.name}/${path} \\\n  -H "Authorization: Bearer $ANSER_API_KEY" \\\n  -H "Content-Type: application/json" \\\n  -d`;
  if (index.embeddings_endpoint) return `${command} '${body(`"text": "${text}"`)}'`;
  const { isLong, values } = sampleVector(index);
  const json = `'${body(`"vector": ${values}`)}'`;
  return isLong ? `jq -nc ${json} |\n${command} @-` : `${command} ${json}`;
}

const cli = (url: string, command: string) => `export ANSER_URL=${url}\n${command}`;

function withVector(index: Index, command: string): string {
  const { isLong, values } = sampleVector(index);
  return isLong ? `jq -nc '${values}' |\n${command} --vector -` : `${command} --vector '${values}'`;
}

export function searchSnippets(url: string, index: Index): Record<string, string> {
  const command = `anser indexes search ${index.name} -k 10 --filter '${METADATA}'`;
  return {
    curl: curl(url, index, "search", TEXTS.asked, (query) => `{${query}, "k": 10, "filter": ${METADATA}}`),
    CLI: cli(url, index.embeddings_endpoint ? `${command} '${TEXTS.asked}'` : withVector(index, command)),
  };
}

export function writeSnippets(url: string, index: Index): Record<string, string> {
  const command = `anser indexes put ${index.name} example --metadata '${METADATA}'`;
  const body = (content: string) => `{"vectors": [{"id": "example", ${content}, "metadata": ${METADATA}}]}`;
  return {
    curl: curl(url, index, "vectors", TEXTS.stored, body),
    CLI: cli(url, index.embeddings_endpoint ? `${command} --text '${TEXTS.stored}'` : withVector(index, command)),
  };
}

export const fileSnippets = (url: string, { name }: Index): Record<string, string> => ({
  Import: cli(url, `anser indexes import ${name} vectors.parquet`),
  Export: cli(url, `anser indexes export ${name} vectors.parquet`),
});
