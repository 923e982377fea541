import { Button, Group } from "@mantine/core";
import type { KeyboardEvent } from "react";

import { NumberField, optional, Section, TextAreaField, useForm } from "@/kit";

import type { Endpoint } from "../endpoint";
import { EndpointPrice } from "../EndpointPrice";
import { pickedVersion, RolloutVersionField } from "../RolloutVersionField";
import { settingsOf } from "../settings";
import { Refusal } from "./Refusal";
import { Transcript } from "./Transcript";
import { useConversation } from "./useConversation";

const MAX_TOKENS = 2 ** 32 - 1;

function sendOnEnter(event: KeyboardEvent<HTMLElement>) {
  // An input method uses Enter to choose a word.
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.closest("form")?.requestSubmit();
}

/** The playground of an endpoint that speaks OpenAI's protocol. */
export function Chat({ endpoint }: { endpoint: Endpoint }) {
  const { turns, ask, stop, clear } = useConversation(endpoint.name);
  const form = useForm({
    initial: { message: "", system: "", max_tokens: "512", temperature: "", version: "" },
    async submit({ message, system, max_tokens, temperature, version }): Promise<void> {
      const options = {
        system,
        max_tokens: optional(max_tokens, Number),
        temperature: optional(temperature, Number),
        version: pickedVersion(endpoint, version),
      };
      form.set("message", "");
      try {
        await ask(message, options);
      } catch (error) {
        // It can be sent again as it is, unless the next one is already being typed.
        form.update("message", (typed) => typed || message);
        throw error;
      }
    },
  });
  const restart = turns.length > 0 && (
    <Button variant="default" size="compact-sm" disabled={form.pending} onClick={clear}>
      New chat
    </Button>
  );
  return (
    <form className="chat" onSubmit={form.onSubmit} noValidate>
      <Section title="Chat" actions={restart} panel>
        <Transcript turns={turns} />
        <Refusal error={form.failure} />
        <div onKeyDown={sendOnEnter}>
          <TextAreaField
            form={form}
            name="message"
            label="Message"
            description="Enter sends it, and Shift+Enter starts a new line."
            rows={3}
            required
          />
        </div>
        <Group justify="flex-end" gap="xs">
          {form.pending && (
            <Button variant="default" onClick={stop}>
              Stop
            </Button>
          )}
          <Button type="submit" disabled={form.pending}>
            Send
          </Button>
        </Group>
      </Section>
      <Section title="Options" panel>
        <TextAreaField form={form} name="system" label="System prompt" placeholder="None" />
        <NumberField
          form={form}
          name="max_tokens"
          label="Max tokens"
          placeholder="The version's default"
          description="The longest reply."
          integer
          min={1}
          max={MAX_TOKENS}
        />
        <NumberField
          form={form}
          name="temperature"
          label="Temperature"
          placeholder="The server's default"
          description="From 0, the likeliest words, to 2."
          max={2}
        />
        <RolloutVersionField form={form} name="version" endpoint={endpoint} />
        <EndpointPrice settings={settingsOf(endpoint)} engine={endpoint.engine} />
      </Section>
    </form>
  );
}
