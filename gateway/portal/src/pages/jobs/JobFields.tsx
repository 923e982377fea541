// What the forms of a command's job and of a recipe's have in common.

import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";

import {
  CheckboxField,
  formatBytes,
  type FormState,
  NumberField,
  optional,
  parseBytes,
  Price,
  Section,
  TextField,
} from "@/kit";

import { Columns, partOf } from "../workloads/form/fields";
import { pricedResources } from "../workloads/form/ResourceFields";
import { initialSetup, setupOf } from "../workloads/form/SetupSections";

const MINUTES_IN_A_YEAR = 365 * 24 * 60;
const MAX_NODES = 128;
/** What the server gives a distributed job that does not say. */
const CHECKPOINT_BYTES = 10 * 2 ** 30;

export const initialJob = {
  ...initialSetup,
  name: "",
  nodes: "",
  checkpoint: "",
  minutes: "",
  retries: "",
  priority: "0",
  preemptible: false,
};
type JobValues = typeof initialJob;

const parseCheckpoint = (text: string) => (text.trim() === "0" ? 0 : parseBytes(text));

export function jobOf(values: JobValues) {
  return {
    name: optional(values.name),
    setup: setupOf(values),
    nodes: optional(values.nodes, Number),
    checkpoint_bytes: optional(values.checkpoint, parseCheckpoint),
    time_limit_seconds: optional(values.minutes, (minutes) => Number(minutes) * 60),
    retries: optional(values.retries, Number),
    priority: optional(values.priority, Number),
    preemptible: values.preemptible,
  } satisfies Partial<Schemas["NewJob"]>;
}

export function JobPrice(values: JobValues) {
  const { cpu, memoryBytes = 0, gpu = 0, gpuType } = pricedResources(values);
  const nodes = Number(values.nodes) || 1;
  return (
    <Price
      cpu={cpu * nodes}
      memoryBytes={memoryBytes * nodes}
      gpu={gpu * nodes}
      gpuType={gpuType}
      diskBytes={parseCheckpoint(values.checkpoint) ?? (values.nodes ? CHECKPOINT_BYTES : 0)}
      preemptible={values.preemptible}
    />
  );
}

export function Placement<Values extends JobValues>(props: { form: FormState<Values>; distributed: boolean }) {
  const form = partOf<JobValues, Values>(props.form);
  return (
    <>
      <Columns>
        {props.distributed && (
          <NumberField
            form={form}
            name="nodes"
            label="Nodes"
            placeholder="Not distributed"
            integer
            min={1}
            max={MAX_NODES}
            description="Each has the resources above."
          />
        )}
        <TextField
          form={form}
          name="checkpoint"
          path="checkpoint_bytes"
          label="Checkpoint folder"
          placeholder={form.values.nodes ? formatBytes(CHECKPOINT_BYTES) : "None"}
          description="The size of $ANSER_CHECKPOINT, or 0."
          check={(text) =>
            parseCheckpoint(text) === undefined ? "Enter a size with its unit, such as 2 GiB." : undefined
          }
        />
      </Columns>
      <CheckboxField
        form={form}
        name="preemptible"
        label="Preemptible"
        description="It has your plan's discount, and goes back to the queue when another workload needs its place."
      />
    </>
  );
}

export function Limits<Values extends JobValues>(props: { form: FormState<Values> }) {
  const form = partOf<JobValues, Values>(props.form);
  return (
    <Section title="Limits" panel>
      <SimpleGrid cols={{ base: 1, sm: 3 }} verticalSpacing="sm">
        <NumberField
          form={form}
          name="minutes"
          path="time_limit_seconds"
          label="Time limit"
          unit="min"
          placeholder="None"
          integer
          min={1}
          max={MINUTES_IN_A_YEAR}
          description="For each attempt."
        />
        <NumberField
          form={form}
          name="retries"
          label="Retries"
          integer
          max={100}
          placeholder={Number(form.values.nodes) > 1 ? "3" : "0"}
          description="After a failure."
        />
        <NumberField
          form={form}
          name="priority"
          label="Priority"
          integer
          min={-100}
          max={100}
          inputMode="text"
          description="Among your own jobs."
        />
      </SimpleGrid>
    </Section>
  );
}
