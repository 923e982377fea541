import { SimpleGrid, Stack, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useNavigate } from "react-router";

import {
  ErrorNotice,
  FormDialog,
  LabelsField,
  NameField,
  NumberField,
  optional,
  type Pairs,
  Price,
  SelectField,
  useAll,
  useClient,
  useForm,
  useTenant,
} from "@/kit";

import { embeds } from "../endpoints/endpoint";
import { ScalingFields } from "../endpoints/ScalingFields";
import { DEFAULT_SCALING, scalingOptions } from "../endpoints/settings";
import { partOf } from "../workloads/form/fields";
import { METRICS, STORAGES } from "./words";

const MAX_DIMENSION = 8192;
/** What is metered for each vector, beside its values. */
const OVERHEAD_BYTES = 100;

const INITIAL = {
  name: "",
  embeddings_endpoint: "",
  dimension: "",
  metric: "cosine" as Schemas["IndexMetric"],
  storage: "f32" as Schemas["IndexStorage"],
  ...DEFAULT_SCALING,
  labels: [] as Pairs,
};

const optionsOf = (choices: Record<string, { label: string }>) =>
  Object.entries(choices).map(([value, { label }]) => ({ value, label }));

export function CreateIndex({ onClose }: { onClose: () => void }) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const form = useForm({
    initial: INITIAL,
    submit({ name, embeddings_endpoint, dimension, metric, storage, labels, ...scaling }) {
      const source = embeddings_endpoint ? { embeddings_endpoint } : { dimension: optional(dimension, Number) };
      const body = { name, ...source, metric, storage, ...scalingOptions(scaling), labels: Object.fromEntries(labels) };
      return api.POST("/api/v1/indexes", { body });
    },
    onDone: ({ data }) => void navigate(to("indexes", data.name), { replace: true }),
  });
  const { embeddings_endpoint, dimension, metric, storage } = form.values;
  const endpoints = useAll("/api/v1/endpoints");
  const embedders = endpoints.data?.filter(embeds) ?? [];
  const embedder = embedders.find(({ name }) => name === embeddings_endpoint);
  const width = (embedder ? embedder.signature.outputs[0]?.shape[1] : Number(dimension)) ?? 0;
  const millionBytes = width > 0 ? 1e6 * (width * STORAGES[storage].bytes + OVERHEAD_BYTES) : undefined;
  return (
    <FormDialog form={form} title="Create an index" submit="Create" size="lg" onClose={onClose}>
      <NameField form={form} name="name" label="Name" placeholder="docs" autoFocus />
      <ErrorNotice error={endpoints.error} />
      <SelectField
        form={form}
        name="embeddings_endpoint"
        label="Embeddings endpoint"
        description={
          endpoints.data && embedders.length === 0
            ? "None of your endpoints serves an embedding model. With one, an index takes plain text."
            : "With one, the index takes plain text, and has the dimension of its vectors."
        }
        placeholder="None: I have vectors of my own"
        options={embedders.map(({ name }) => name)}
      />
      {!embeddings_endpoint && (
        <NumberField
          form={form}
          name="dimension"
          label="Dimension"
          description="How many values each vector has."
          placeholder="384"
          required
          integer
          min={1}
          max={MAX_DIMENSION}
        />
      )}
      <SimpleGrid cols={{ base: 1, xs: 2 }}>
        <SelectField
          form={form}
          name="metric"
          label="Metric"
          description={`A ${METRICS[metric].nearer} score is nearer.`}
          options={optionsOf(METRICS)}
        />
        <SelectField
          form={form}
          name="storage"
          label="Storage"
          description={STORAGES[storage].keeps}
          options={optionsOf(STORAGES)}
        />
      </SimpleGrid>
      <Text size="xs" c="dimmed">
        The choices above cannot be changed later.
      </Text>
      <ScalingFields form={partOf(form)} usualMaximum="Up to 4" />
      <LabelsField form={form} name="labels" />
      <Stack gap={4}>
        <Price requests="shared" tokens={Boolean(embedder)} diskBytes={millionBytes} />
        <Text size="xs" c="dimmed">
          Each search is a request{embedder && ", and texts are also billed as calls of their endpoint"}.
          {millionBytes && " The storage is that of a million vectors, without their ids, metadata and texts."}
        </Text>
      </Stack>
    </FormDialog>
  );
}
