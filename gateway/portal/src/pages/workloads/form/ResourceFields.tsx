import type { Schemas } from "anser";

import { formatBytes, type FormState, NumberField, parseBytes, SelectField, SizeField } from "@/kit";

import { formatCores } from "../workload";
import { Columns, partOf } from "./fields";

/** The server's defaults. They are always sent, so that what was priced is what runs. */
export const initialResources = { cpu: "1", memory: "2 GiB", gpuType: "", gpu: "1" };
type ResourceValues = typeof initialResources;

/** As `Price` takes them. */
export function pricedResources({ cpu, memory, gpuType, gpu }: ResourceValues) {
  return { cpu: Number(cpu), memoryBytes: parseBytes(memory), ...(gpuType ? { gpu: Number(gpu), gpuType } : {}) };
}

export function resourcesOf(values: ResourceValues) {
  const { cpu, memoryBytes, gpu, gpuType } = pricedResources(values);
  return { cpu, memory_bytes: memoryBytes, gpu, gpu_type: gpuType };
}

interface Props<Values extends object> {
  form: FormState<Values>;
  offers: Schemas["Offer"][];
  /** What comes only in whole units. */
  whole?: { cpu?: boolean; gpu?: boolean };
}

export function ResourceFields<Values extends ResourceValues>({ offers, whole = {}, ...props }: Props<Values>) {
  const form = partOf<ResourceValues, Values>(props.form);
  const { gpuType } = form.values;
  const gpuTypes = new Set([...offers.flatMap(({ gpus }) => Object.keys(gpus)), gpuType].filter(Boolean));
  const suitable = offers.filter(({ gpus }) => !gpuType || gpus[gpuType]);
  // With nothing on offer, the server says why.
  const most = (of: (offer: Schemas["Offer"]) => number) =>
    suitable.length ? Math.max(...suitable.map(of)) : undefined;
  const [cpu, memory, gpu] = [most((it) => it.cpu), most((it) => it.memory_bytes), most((it) => it.gpus[gpuType] ?? 0)];
  const memoryLimit = memory && `A machine has up to ${formatBytes(memory)}.`;
  return (
    <Columns>
      <NumberField
        form={form}
        name="cpu"
        label="Cores"
        required
        integer={whole.cpu}
        min={whole.cpu ? 1 : 0.01}
        max={cpu}
        description={cpu && `A machine has up to ${formatCores(cpu)}.`}
      />
      <SizeField
        form={form}
        name="memory"
        path="memory_bytes"
        label="Memory"
        required
        description={memoryLimit}
        check={(text) => {
          const bytes = parseBytes(text) ?? 0;
          // The server would take 0 for its default, which is not what was priced.
          if (bytes === 0) return "Enter more than nothing.";
          return memory && bytes > memory ? "No machine has that much." : undefined;
        }}
      />
      <SelectField
        form={form}
        name="gpuType"
        path="gpu_type"
        label="GPU type"
        placeholder={gpuTypes.size ? "No GPU" : "None on offer"}
        disabled={!gpuTypes.size}
        options={[...gpuTypes]}
      />
      {gpuType && (
        <NumberField
          form={form}
          name="gpu"
          label="GPUs"
          required
          integer={whole.gpu}
          min={whole.gpu ? 1 : 0.001}
          max={gpu}
          description={`${whole.gpu ? "A whole number" : "A fraction of one, or a whole number"}${gpu ? `, up to ${gpu}` : ""}.`}
        />
      )}
    </Columns>
  );
}
