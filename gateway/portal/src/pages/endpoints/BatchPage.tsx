import { Stack, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useNavigate, useParams } from "react-router";

import {
  CheckboxField,
  NameField,
  NotFound,
  NumberField,
  optional,
  QueryState,
  Section,
  SelectField,
  TextField,
  useCan,
  useClient,
  useForm,
  useGet,
  useOnce,
  useTenant,
} from "@/kit";

import { initialJob, jobOf, JobPrice, Limits } from "../jobs/JobFields";
import { initialData, locate } from "../train/data";
import { DataFields } from "../train/DataFields";
import { useUpload } from "../train/upload";
import { Uploading } from "../train/Uploading";
import type { Catalog } from "../workloads/form/catalog";
import { Columns } from "../workloads/form/fields";
import { LaunchForm, LaunchPage } from "../workloads/form/LaunchPage";
import { SetupSections } from "../workloads/form/SetupSections";
import { embeds, type Endpoint, formatVersion } from "./endpoint";
import { EndpointPrice } from "./EndpointPrice";
import { settingsOf } from "./settings";

type Format = NonNullable<Schemas["Batch"]["format"]>;

const FORMATS = [
  { value: "jsonl", label: "JSON Lines" },
  { value: "parquet", label: "Parquet" },
];

const initial = { ...initialJob, ...initialData, format: "" as Format | "", keep: "", rows: "", install: true };

const columnsIn = (text: string) => text.split(",").flatMap((column) => column.trim() || []);

function rowsOf({ engine, signature }: Endpoint): string {
  if (engine === "openai") return "Each row has messages or a prompt.";
  if (signature.open_inputs) return "Each column is an input of the model.";
  return `It has a column for each input: ${signature.inputs.map(({ name }) => name).join(", ")}.`;
}

function BatchForm({ catalog, endpoint }: { catalog: Catalog; endpoint: Endpoint }) {
  const { api } = useClient();
  const { name: tenant, to } = useTenant();
  const { name, engine } = endpoint;
  const once = useOnce(`batch ${tenant} ${name}`);
  const navigate = useNavigate();
  const { upload, progress, stop } = useUpload();
  const form = useForm({
    initial,
    async submit(values): Promise<Schemas["Workload"]> {
      const job = jobOf(values);
      const { data, setup } = locate(values, job.setup);
      const body = {
        data,
        format: values.format || undefined,
        keep: columnsIn(values.keep),
        rows_per_request: optional(values.rows, Number),
        install: values.install,
        job: { ...job, setup, archive: values.source === "upload" ? await upload(values.files) : undefined },
      };
      const path = { name };
      const sent = once((header) => api.POST("/api/v1/endpoints/{name}/batches", { params: { path, header }, body }));
      return (await sent).data;
    },
    onDone: (job) => void navigate(to("jobs", job.name)),
  });
  const price = (
    <Stack gap={4}>
      <Text fw={600}>The job</Text>
      <JobPrice {...form.values} />
      <Text fw={600} mt="xs">
        Its requests
      </Text>
      <EndpointPrice settings={settingsOf(endpoint)} engine={engine} embedding={embeds(endpoint)} />
      {progress && <Uploading {...progress} onStop={stop} />}
    </Stack>
  );
  const install = !form.values.environment && (
    <CheckboxField
      form={form}
      name="install"
      label="Install PyArrow if it is needed"
      description="Parquet and S3 need it. It goes into an environment, which is built once and billed as storage."
    />
  );
  return (
    <LaunchForm area={`endpoints/${name}`} form={form} submit="Run batch" price={price}>
      <Section
        title="What to run"
        description={`A job sends every row to ${formatVersion(endpoint)}, and its output has the results in the same order.`}
        panel
      >
        <DataFields
          form={form}
          catalog={catalog}
          oneFile
          description={`A JSON Lines or Parquet file. ${rowsOf(endpoint)}`}
        />
        <Columns>
          <SelectField form={form} name="format" label="Results" placeholder="As the data is" options={FORMATS} />
          <TextField
            form={form}
            name="keep"
            label="Columns to keep"
            placeholder="None"
            description="Copied to the results, such as id, date."
          />
          {engine !== "openai" && (
            <NumberField
              form={form}
              name="rows"
              path="rows_per_request"
              label="Rows in a request"
              placeholder="Chosen to suit the model"
              integer
              min={1}
              max={65_536}
            />
          )}
          <NameField form={form} name="name" label="Job's name" required={false} placeholder="Made up if empty" />
        </Columns>
      </Section>
      <SetupSections form={form} catalog={catalog} software={install} />
      <Limits form={form} />
    </LaunchForm>
  );
}

export function BatchPage() {
  const { name = "" } = useParams();
  const query = useGet("/api/v1/endpoints/{name}", { params: { path: { name } } });
  if (!useCan()(`infer:${name}`) || query.data?.engine === "server") return <NotFound />;
  return (
    <LaunchPage area={`endpoints/${name}`} label={name} title="Run a batch">
      {(catalog) => (
        <QueryState query={query}>{(endpoint) => <BatchForm catalog={catalog} endpoint={endpoint} />}</QueryState>
      )}
    </LaunchPage>
  );
}
