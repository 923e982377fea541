// One streamed chat completion, in OpenAI's protocol.

import { Client } from "anser";

export interface ChatRequest {
  model: string;
  messages: { role: "system" | "user" | "assistant"; content: string }[];
  max_tokens?: number;
  temperature?: number;
  /** The default is whichever the endpoint chooses. */
  version?: number;
}

export interface Reply {
  text: string;
  /** What a reasoning model writes before its answer. */
  reasoning: string;
  finishReason?: string;
  usage?: { prompt_tokens: number; completion_tokens: number };
}

/** A tenant's own server writes it, so nothing in it is sure to be there, or of its type. */
interface Chunk {
  choices?: { delta?: Record<string, unknown>; finish_reason?: unknown }[];
  usage?: { prompt_tokens?: unknown; completion_tokens?: unknown };
  error?: { message?: unknown };
}

export const NO_REPLY: Reply = { text: "", reasoning: "" };
const BROKE_OFF = "the reply broke off";

const textIn = (value: unknown) => (typeof value === "string" ? value : "");

function extended(reply: Reply, { choices, usage }: Chunk): Reply {
  const { delta, finish_reason } = choices?.[0] ?? {};
  const { prompt_tokens, completion_tokens } = usage ?? {};
  const isCounted = typeof prompt_tokens === "number" && typeof completion_tokens === "number";
  return {
    text: reply.text + textIn(delta?.content),
    reasoning: reply.reasoning + textIn(delta?.reasoning_content ?? delta?.reasoning),
    finishReason: textIn(finish_reason) || reply.finishReason,
    usage: isCounted ? { prompt_tokens, completion_tokens } : reply.usage,
  };
}

/** The data of each server-sent event. Not every browser can iterate over a stream. */
async function* eventsOf({ body }: Response) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { done, value } = await reader.read().catch((cause: unknown) => {
      throw new Error(BROKE_OFF, { cause });
    });
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => line.slice("data:".length).trim());
  }
}

/** Yields the reply so far, as it grows. Aborting `signal` hangs up, which ends the generation. */
export async function* complete(
  tenant: string,
  { version, ...request }: ChatRequest,
  signal: AbortSignal,
): AsyncGenerator<Reply> {
  // A person would rather hear of a 429 than wait, unknowing, for the retries.
  const { api } = new Client({ url: location.origin, tenant, retries: 0 });
  // The body is OpenAI's to define, so the API's document gives it no fields.
  const body = { ...request, stream: true, stream_options: { include_usage: true } } as never;
  const headers = { "Anser-Version": version };
  const { response } = await api.POST("/openai/v1/chat/completions", { body, headers, parseAs: "stream", signal });
  let reply = NO_REPLY;
  for await (const data of eventsOf(response)) {
    if (data === "[DONE]") return;
    const chunk = JSON.parse(data) as Chunk;
    if (chunk.error) throw new Error(textIn(chunk.error.message) || BROKE_OFF);
    reply = extended(reply, chunk);
    yield reply;
  }
  if (!reply.finishReason) throw new Error(BROKE_OFF);
}
