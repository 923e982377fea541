import { useEffect, useRef, useState } from "react";

import { useTenant } from "@/kit";

import { type ChatRequest, complete, NO_REPLY, type Reply } from "./completion";

export interface Turn {
  question: string;
  reply: Reply;
  state: "streaming" | "complete" | "stopped" | "broken";
}

type Options = Pick<ChatRequest, "max_tokens" | "temperature" | "version"> & { system: string };

function messagesOf(system: string, turns: Turn[], question: string): ChatRequest["messages"] {
  // Many chat templates refuse an empty message, or two in a row from the user.
  const answered = turns.filter(({ reply }) => reply.text);
  return [
    ...(system.trim() ? [{ role: "system" as const, content: system }] : []),
    ...answered.flatMap(({ question, reply }) => [
      { role: "user" as const, content: question },
      { role: "assistant" as const, content: reply.text },
    ]),
    { role: "user", content: question },
  ];
}

/** Leaving the page hangs up, so that nothing more is billed. */
export function useConversation(model: string) {
  const { name: tenant } = useTenant();
  const [turns, setTurns] = useState<Turn[]>([]);
  const call = useRef<AbortController>(null);
  useEffect(() => () => call.current?.abort(), []);

  /** A question that fails before anything is produced leaves no turn. */
  async function ask(question: string, { system, ...options }: Options) {
    const request = { model, messages: messagesOf(system, turns, question), ...options };
    const hangUp = (call.current = new AbortController());
    let reply = NO_REPLY;
    const show = (state: Turn["state"]) => setTurns([...turns, { question, reply, state }]);
    show("streaming");
    try {
      for await (reply of complete(tenant, request, hangUp.signal)) show("streaming");
      show("complete");
    } catch (error) {
      if (hangUp.signal.aborted) return show("stopped");
      if (reply.text || reply.reasoning) show("broken");
      else setTurns(turns);
      throw error;
    } finally {
      hangUp.abort();
    }
  }
  return { turns, ask, stop: () => call.current?.abort(), clear: () => setTurns([]) };
}
