import { Stack } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import {
  CheckboxesField,
  CheckboxField,
  Form,
  Notice,
  NumberField,
  optional,
  Section,
  SelectField,
  useClient,
  useForm,
} from "@/kit";

import { type Endpoint, PROVIDERS } from "../endpoint";
import { literal } from "../tensors/datatypes";
import { InputFields, type InputTexts, readInputs, sampleTexts } from "../tensors/InputFields";
import { formatRequest } from "../tensors/text";

const PRECISIONS = [
  { value: "original", label: "The original" },
  { value: "original int8", label: "The original and INT8" },
  { value: "int8", label: "Only INT8" },
];

const OPTIONS = { providers: [] as string[], precisions: "original", tolerance: "", ownSample: false, dryRun: false };

function sampleOf(signature: Schemas["Signature"], texts: InputTexts) {
  const inputs = readInputs(signature, texts).map((input) => ({
    ...input,
    data: `[${input.values.map(literal).join()}]`,
  }));
  // The server also takes a sample as text, which keeps NaN and all 64 bits. The document gives only the object.
  return formatRequest(inputs) as unknown as Schemas["TuningRequest"]["sample"];
}

/** `onTrial` gets the result of a dry run, and nothing after a real one. */
export function TuningForm({
  endpoint,
  onTrial,
}: {
  endpoint: Endpoint;
  onTrial: (trial?: Schemas["Tuning"]) => void;
}) {
  const { api } = useClient();
  const { name, signature, resources } = endpoint;
  const suitable = resources?.gpu ? (["cuda", "tensorrt"] as const) : (["cpu", "openvino"] as const);
  const [initial] = useState((): InputTexts & typeof OPTIONS => ({ ...sampleTexts(signature), ...OPTIONS }));
  const form = useForm({
    initial,
    async submit(values) {
      const body = {
        providers: suitable.filter((provider) => values.providers.includes(provider)),
        precisions: values.precisions.split(" ") as Schemas["Precision"][],
        tolerance: optional(values.tolerance, Number),
        sample: values.ownSample ? sampleOf(signature, values) : undefined,
        dry_run: values.dryRun,
      };
      const { data } = await api.PUT("/api/v1/endpoints/{name}/tuning", { params: { path: { name } }, body });
      return values.dryRun ? data : undefined;
    },
    onDone: onTrial,
  });
  const { precisions, ownSample, dryRun } = form.values;
  return (
    <Section title="Tune" description="It is free, and the endpoint serves on meanwhile." panel>
      <Form form={form} submit={dryRun ? "Measure" : "Tune"}>
        <Stack maw={560}>
          <CheckboxesField
            form={form}
            name="providers"
            label="Providers"
            description="With none chosen, it tries all that suit the model."
            options={suitable.map((value) => ({ value, label: PROVIDERS[value] }))}
          />
          {!resources?.gpu && <SelectField form={form} name="precisions" label="Precision" options={PRECISIONS} />}
          <NumberField
            form={form}
            name="tolerance"
            label="Tolerance"
            placeholder="Only rounding"
            description="The largest relative error of an answer, such as 0.02. INT8 needs one."
            required={precisions.includes("int8")}
            max={1}
          />
          <CheckboxField
            form={form}
            name="ownSample"
            label="Compare answers on my own sample"
            description="Up to 256 rows. Made-up rows say little about accuracy."
          />
          {ownSample && <InputFields form={form} signature={signature} />}
          <CheckboxField form={form} name="dryRun" label="Only measure, and change nothing" />
        </Stack>
        {form.pending && (
          <Notice tone="busy">Measuring, which can take minutes. It goes on if you leave this page.</Notice>
        )}
      </Form>
    </Section>
  );
}
