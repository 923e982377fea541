import "./chat.css";

import { Text } from "@mantine/core";
import { memo } from "react";

import { counted } from "../endpoint";
import type { Turn } from "./useConversation";

function outcomeOf({ state, reply: { usage, finishReason, text, reasoning } }: Turn): string {
  if (state === "streaming") return text || reasoning ? "Writing…" : "Waiting for the first token…";
  if (state === "stopped") return "Stopped. What was produced until then is billed.";
  if (state === "broken") return "This reply is not whole.";
  return [
    usage && `${counted(usage.prompt_tokens, "input token")}, ${counted(usage.completion_tokens, "output token")}.`,
    finishReason === "length" && "It was cut at the most tokens allowed.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Earlier turns are not drawn again for each token of the last. */
const Exchange = memo(function Exchange({ turn }: { turn: Turn }) {
  const { text, reasoning } = turn.reply;
  return (
    <>
      <p className="chat-question">{turn.question}</p>
      <div role="group" aria-label="Reply">
        {reasoning && <p className="chat-reasoning">{reasoning}</p>}
        <p>{text}</p>
        <Text role="status" size="xs" c="dimmed">
          {outcomeOf(turn)}
        </Text>
      </div>
    </>
  );
});

export function Transcript({ turns }: { turns: Turn[] }) {
  if (turns.length === 0) {
    return <Text c="dimmed">Send a message. Each request holds the whole conversation, and is billed as any is.</Text>;
  }
  return (
    // A screen reader would otherwise read out every token as it comes.
    <div className="chat-transcript" role="log" aria-live="off" aria-label="Conversation" tabIndex={0}>
      <div>
        {turns.map((turn, index) => (
          <Exchange key={index} turn={turn} />
        ))}
      </div>
    </div>
  );
}
