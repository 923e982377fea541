import { SimpleGrid } from "@mantine/core";

import { type FormState, NumberField } from "@/kit";

import type { Scaling } from "./settings";

const MAX_REPLICAS = 16;

interface Props {
  form: FormState<Scaling>;
  /** What an empty maximum means. */
  usualMaximum?: string;
  /** It is set, and the API can change it but not take it back. */
  hasMaximum?: boolean;
}

/** For an endpoint or an index. */
export function ScalingFields({ form, usualMaximum, hasMaximum }: Props) {
  return (
    <SimpleGrid cols={{ base: 1, xs: 3 }}>
      <NumberField form={form} name="min_replicas" label="Fewest replicas" required integer max={MAX_REPLICAS} />
      <NumberField
        form={form}
        name="max_replicas"
        label="Most replicas"
        placeholder={usualMaximum}
        required={hasMaximum}
        integer
        min={Math.max(Number(form.values.min_replicas) || 0, 1)}
        max={MAX_REPLICAS}
      />
      <NumberField
        form={form}
        name="idle_timeout_seconds"
        label="Idle timeout"
        unit="s"
        description="With no minimum, it then unloads."
        required
        integer
        min={1}
        max={30 * 86_400}
      />
    </SimpleGrid>
  );
}
