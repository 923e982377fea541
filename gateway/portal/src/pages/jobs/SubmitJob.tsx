import { useNavigate } from "react-router";

import {
  NameField,
  type Pairs,
  PairsField,
  Section,
  TextAreaField,
  useClient,
  useForm,
  useOnce,
  useTenant,
} from "@/kit";

import type { Catalog } from "../workloads/form/catalog";
import { LaunchForm, LaunchPage } from "../workloads/form/LaunchPage";
import { SetupSections } from "../workloads/form/SetupSections";
import { commandOf } from "./command";
import { initialJob, jobOf, JobPrice, Limits, Placement } from "./JobFields";

function checkPatterns(patterns: Pairs) {
  const [wrong] = patterns.find(([name]) => !/^[\w./-]{1,64}$/.test(name)) ?? [];
  return wrong && `${wrong} cannot name a metric. Use up to 64 letters, digits, _, ., / and -.`;
}

function JobForm({ catalog }: { catalog: Catalog }) {
  const { api } = useClient();
  const { name: tenant, to } = useTenant();
  const once = useOnce(`jobs ${tenant}`);
  const navigate = useNavigate();
  const form = useForm({
    initial: { ...initialJob, command: "", patterns: [] as Pairs },
    async submit(values) {
      const body = {
        ...jobOf(values),
        command: commandOf(values.command),
        metric_patterns: Object.fromEntries(values.patterns),
      };
      return (await once((header) => api.POST("/api/v1/jobs", { params: { header }, body }))).data;
    },
    onDone: ({ name }) => void navigate(to("jobs", name)),
  });
  return (
    <LaunchForm area="jobs" form={form} submit="Run job" price={<JobPrice {...form.values} />}>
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
        <Placement form={form} distributed />
      </SetupSections>
      <Section title="Metrics" panel>
        <PairsField
          form={form}
          name="patterns"
          label="Patterns"
          noun="pattern"
          check={checkPatterns}
          description="For a script that logs no metrics itself. Name a metric, and give a regular expression with one group around its number in the log, such as loss: (\S+)"
        />
      </Section>
      <Limits form={form} />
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
