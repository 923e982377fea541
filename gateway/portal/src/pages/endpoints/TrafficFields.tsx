import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";

import { type FormState, NumberField, SelectField } from "@/kit";

export interface Traffic {
  mode: "all" | Schemas["CandidateMode"];
  percent: string;
}

const MODES = {
  all: { label: "All requests", description: "It takes over once it is loaded, and no request is lost." },
  canary: { label: "Canary", description: "It answers a share of the requests." },
  shadow: { label: "Shadow", description: "It gets unbilled copies, and its answers are thrown away." },
};

export const trafficOf = ({ mode, percent }: Traffic) => ({
  canary_percent: mode === "canary" ? Number(percent) : undefined,
  shadow_percent: mode === "shadow" ? Number(percent) : undefined,
});

export function TrafficFields({ form, modes }: { form: FormState<Traffic>; modes: Traffic["mode"][] }) {
  const { mode } = form.values;
  return (
    <SimpleGrid cols={{ base: 1, xs: mode === "all" ? 1 : 2 }}>
      <SelectField
        form={form}
        name="mode"
        label="Traffic"
        description={MODES[mode].description}
        options={modes.map((value) => ({ value, label: MODES[value].label }))}
      />
      {mode !== "all" && (
        <NumberField form={form} name="percent" label="Share" unit="%" required integer min={1} max={100} />
      )}
    </SimpleGrid>
  );
}
