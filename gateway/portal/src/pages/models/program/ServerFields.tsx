import { CheckboxField, type FormState, NumberField, TextAreaField, TextField } from "@/kit";

import { checkQuotes } from "../../jobs/command";
import { Columns } from "../../workloads/form/fields";
import { type Preset, PRESETS, type ProgramValues } from "./program";

/** The gateway reaches a replica through it. */
const RESERVED_PORT = "7600";

interface Props {
  form: FormState<ProgramValues>;
  server: Preset | "own";
  hasFiles: boolean;
}

function OwnServerFields({ form }: Pick<Props, "form">) {
  const { image, environment } = form.values;
  const hasEntryPoint = image.trim() !== "" && !environment;
  return (
    <>
      <TextAreaField
        form={form}
        name="command"
        label="Command"
        description="sh runs it among the version's files. An image with an entry point needs none."
        placeholder={hasEntryPoint ? "The image's entry point" : "python3 server.py --port $PORT"}
        required={!hasEntryPoint}
        rows={2}
        mono
      />
      <Columns>
        <NumberField
          form={form}
          name="port"
          label="Port"
          description="It is also in $PORT."
          required
          integer
          min={1}
          max={65_535}
          check={(port) => (port === RESERVED_PORT ? "Anser uses this port. Choose another." : undefined)}
        />
        <TextField
          form={form}
          name="health_path"
          label="Health path"
          description="It is ready once this gives 2xx."
          required
          check={(path) => (path.startsWith("/") ? undefined : "Start it with /.")}
        />
      </Columns>
      <CheckboxField
        form={form}
        name="openai"
        label="It speaks OpenAI's protocol"
        description="It is then called with OpenAI's clients, and billed by the token."
      />
    </>
  );
}

export function ServerFields({ form, server, hasFiles }: Props) {
  const preset = server === "own" ? undefined : PRESETS[server];
  const count = { form, integer: true, min: 1 };
  return (
    <>
      {preset ? (
        <TextAreaField
          form={form}
          name="arguments"
          path="command"
          label="Arguments"
          description={
            hasFiles
              ? `Further ones for ${preset.label}. The model and the port are given already.`
              : `For ${preset.label}. With no files, they name the model that it fetches.`
          }
          placeholder={hasFiles ? "None" : preset.example}
          required={!hasFiles}
          check={checkQuotes}
          rows={2}
          mono
        />
      ) : (
        <OwnServerFields form={form} />
      )}
      <Columns>
        <NumberField
          {...count}
          name="concurrency"
          label="Concurrency"
          description="The requests that a replica gets at once."
          placeholder={String(preset?.concurrency ?? 64)}
        />
        {(preset || form.values.openai) && (
          <NumberField
            {...count}
            name="max_tokens"
            label="Max tokens"
            description="Of a reply, if its request does not say."
            placeholder="4096"
          />
        )}
      </Columns>
    </>
  );
}
