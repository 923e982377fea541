import { Code } from "@mantine/core";

import type { Operation } from "./document";

const TONES: Record<string, string> = { GET: "busy", POST: "good", PUT: "warning", PATCH: "warning", DELETE: "bad" };

/** The document's texts use no Markdown but backticks. */
export function Prose({ text = "" }: { text?: string }) {
  return text.split("`").map((part, index) => (index % 2 ? <Code key={index}>{part}</Code> : part));
}

export function MethodAndPath({ operation: { method, path } }: { operation: Operation }) {
  return (
    <span className="reference-route mono">
      <span className="reference-method" data-tone={TONES[method] ?? "neutral"}>
        {method}
      </span>{" "}
      <span>{path}</span>
    </span>
  );
}
