import { Button, SimpleGrid } from "@mantine/core";
import { AnserError, type Datatype } from "anser";
import { useState } from "react";

import { FieldError, Form, messageOf, Section, useClient, useForm } from "@/kit";

import { embeds, type Endpoint } from "../endpoint";
import { EndpointPrice } from "../EndpointPrice";
import { pickedVersion, RolloutVersionField } from "../RolloutVersionField";
import { settingsOf } from "../settings";
import { kindOf } from "../tensors/datatypes";
import { inputField, InputFields, type InputTexts, readInputs, sampleTexts } from "../tensors/InputFields";
import { Answer, type Run } from "./Answer";

export function Playground({ endpoint }: { endpoint: Endpoint }) {
  const client = useClient();
  const { name, signature } = endpoint;
  const embedding = embeds(endpoint);
  const [run, setRun] = useState<Run>();
  const [initial] = useState((): InputTexts & { version: string } => ({ ...sampleTexts(signature), version: "" }));

  const form = useForm({
    initial,
    async submit(values) {
      setRun(undefined);
      const inputs = readInputs(signature, values);
      const tensors = inputs.map(({ name, datatype, shape, values }) => {
        return [name, { datatype: datatype as Datatype, shape, data: kindOf(datatype).pack(values) }] as const;
      });
      const version = pickedVersion(endpoint, values.version);
      const start = performance.now();
      const outputs = await client.infer(name, Object.fromEntries(tensors), { version }).catch(blameInput);
      const texts = embedding ? inputs[0]?.values.map(String) : undefined;
      return { outputs, texts, milliseconds: performance.now() - start };
    },
    onDone: setRun,
  });

  /** The protocol's errors have no field, but they quote the tensor's name. */
  function blameInput(error: unknown): never {
    if (!(error instanceof AnserError) || error.status !== 400) throw error;
    const index = signature.inputs.findIndex((input) => error.message.includes(`'${input.name}'`));
    throw new FieldError(inputField(index), messageOf(error));
  }

  return (
    <SimpleGrid cols={{ base: 1, md: 2 }} style={{ alignItems: "start" }}>
      <Section
        title="Request"
        panel
        actions={
          <Button variant="default" size="compact-sm" onClick={form.reset}>
            Use sample values
          </Button>
        }
      >
        <Form form={form} submit="Run">
          <InputFields form={form} signature={signature} />
          <RolloutVersionField form={form} name="version" endpoint={endpoint} />
          <EndpointPrice settings={settingsOf(endpoint)} engine={endpoint.engine} embedding={embedding} />
        </Form>
      </Section>
      <Answer run={run} pending={form.pending} />
    </SimpleGrid>
  );
}
