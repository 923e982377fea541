import { Button, SimpleGrid } from "@mantine/core";

import { type FormState, LabelsField, NumberField, SelectField, SizeField, useGet } from "@/kit";

import { partOf } from "../workloads/form/fields";
import { usePaysByTime } from "./EndpointPrice";
import { type Engine, isServer, runsCode } from "./engines";
import { ScalingFields } from "./ScalingFields";
import type { Settings } from "./settings";

const MAX_MS = 8 * 60_000;
const COLUMNS = { base: 1, xs: 2 };

const BATCHING = [
  { value: "auto", label: "If rows are independent" },
  { value: "on", label: "Always" },
  { value: "off", label: "Never" },
];

interface Props {
  form: FormState<Settings>;
  /** Unless it is not known yet. */
  engine?: Engine;
}

/** `hasMaximum` is for an endpoint whose maximum is set, which the API can change but not take back. */
export function SettingsFields({ form, engine, hasMaximum }: Props & { hasMaximum?: boolean }) {
  const paysByTime = usePaysByTime(form.values, engine);
  return (
    <>
      <ResourceFields form={form} engine={engine} />
      <ScalingFields
        form={partOf(form)}
        usualMaximum={paysByTime || isServer(engine) ? "1" : "Up to 4"}
        hasMaximum={hasMaximum}
      />
      {form.values.advanced ? (
        <AdvancedFields form={form} engine={engine} />
      ) : (
        <div>
          <Button variant="default" size="xs" onClick={() => form.set("advanced", true)}>
            {isServer(engine) ? "Limits and labels" : "Batching, limits and labels"}
          </Button>
        </div>
      )}
    </>
  );
}

function ResourceFields({ form, engine }: Props) {
  const { home, gpu_type } = form.values;
  const offers = useGet("/api/v1/resources").data?.items ?? [];
  const offered = offers.filter(({ isolation }) => isolation === home).flatMap(({ gpus }) => Object.keys(gpus));
  const gpuTypes = [...new Set([...offered, gpu_type])].filter(Boolean);
  const paysByTime = usePaysByTime(form.values, engine);
  const isCode = runsCode(engine);
  const hasVms = home === "vm" || (!isCode && offers.some(({ isolation }) => isolation === "vm"));
  return (
    <>
      <SelectField
        form={form}
        name="home"
        path="isolation"
        label="Runs in"
        description={paysByTime ? "You also pay for their time." : "You pay only for the calls that it serves."}
        options={[
          {
            value: "shared",
            label: isCode ? "Sandboxes of up to 1 core and 2 GiB" : "The worker that your endpoints share",
          },
          { value: "container", label: isCode ? "Sandboxes with resources of their own" : "Workers of its own" },
          ...(hasVms ? [{ value: "vm", label: "Virtual machines of its own" }] : []),
        ]}
      />
      {home !== "shared" && (
        <SimpleGrid cols={COLUMNS}>
          <NumberField form={form} name="cpu" label="Cores" required min={0.001} />
          <SizeField form={form} name="memory_bytes" label="Memory" required />
          {gpuTypes.length > 0 && (
            <SelectField form={form} name="gpu_type" label="GPU" placeholder="None" options={gpuTypes} />
          )}
          {gpu_type && (
            <NumberField
              form={form}
              name="gpu"
              label={isCode ? "GPUs" : "Share of the GPU"}
              required
              min={home === "vm" ? 1 : 0.001}
              max={isCode ? undefined : 1}
            />
          )}
        </SimpleGrid>
      )}
    </>
  );
}

function AdvancedFields({ form, engine }: Props) {
  const count = { form, required: true, integer: true, min: 1 };
  const time = { ...count, unit: "ms", max: MAX_MS };
  return (
    <>
      <SimpleGrid cols={COLUMNS}>
        {!isServer(engine) && (
          <>
            <SelectField form={form} name="batching" label="Batch requests" options={BATCHING} />
            <NumberField {...count} name="max_batch_rows" label="Most rows in a batch" max={65_536} />
            <NumberField
              {...time}
              name="latency_target_ms"
              label="Latency target"
              description="Batches are sized to it."
            />
          </>
        )}
        <NumberField
          {...time}
          name="timeout_ms"
          label="Request timeout"
          description={
            isServer(engine) ? "For a reply to start, and for each silence in it." : "A later answer is a 504."
          }
        />
        <NumberField {...count} name="max_queue" label="Longest queue" description="More get 429." max={1_000_000} />
        <NumberField {...time} name="max_wait_ms" label="Longest wait" description="A longer one gets 429 at once." />
      </SimpleGrid>
      <LabelsField form={form} name="labels" />
    </>
  );
}
