import { SimpleGrid } from "@mantine/core";
import { useNavigate } from "react-router";

import {
  CheckboxField,
  NameField,
  NumberField,
  optional,
  Price,
  Section,
  TextAreaField,
  useClient,
  useForm,
  useOnce,
  useTenant,
} from "@/kit";

import type { Catalog } from "../workloads/form/catalog";
import { LaunchForm, LaunchPage } from "../workloads/form/LaunchPage";
import { pricedResources } from "../workloads/form/ResourceFields";
import { initialSetup, setupOf, SetupSections } from "../workloads/form/SetupSections";
import { commandOf } from "./command";

const MINUTES_IN_A_YEAR = 365 * 24 * 60;

function JobForm({ catalog }: { catalog: Catalog }) {
  const { api } = useClient();
  const { name: tenant, to } = useTenant();
  const once = useOnce(`jobs ${tenant}`);
  const navigate = useNavigate();
  const form = useForm({
    initial: { ...initialSetup, name: "", command: "", minutes: "", retries: "0", priority: "0", preemptible: false },
    async submit(values) {
      const body = {
        name: optional(values.name),
        command: commandOf(values.command),
        setup: setupOf(values),
        time_limit_seconds: optional(values.minutes, (minutes) => Number(minutes) * 60),
        retries: optional(values.retries, Number),
        priority: optional(values.priority, Number),
        preemptible: values.preemptible,
      };
      return (await once((header) => api.POST("/api/v1/jobs", { params: { header }, body }))).data;
    },
    onDone: ({ name }) => void navigate(to("jobs", name)),
  });
  const price = <Price {...pricedResources(form.values)} preemptible={form.values.preemptible} />;
  return (
    <LaunchForm area="jobs" form={form} submit="Run job" price={price}>
      <Section title="What to run" panel>
        <TextAreaField
          form={form}
          name="command"
          label="Command"
          required
          mono
          placeholder="python /volumes/code/train.py"
          description="sh runs it in an empty folder. What it writes to $ANSER_OUTPUT is kept. To send a project's folder along, use anser run."
        />
        <NameField form={form} name="name" label="Name" required={false} placeholder="Made up if empty" />
      </Section>
      <SetupSections form={form} catalog={catalog}>
        <CheckboxField
          form={form}
          name="preemptible"
          label="Preemptible"
          description="It has your plan's discount, and goes back to the queue when another workload needs its place."
        />
      </SetupSections>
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
          <NumberField form={form} name="retries" label="Retries" integer max={100} description="After a failure." />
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
    </LaunchForm>
  );
}

export function SubmitJob() {
  return (
    <LaunchPage area="jobs" label="Jobs" title="Run a job">
      {(catalog) => <JobForm catalog={catalog} />}
    </LaunchPage>
  );
}
