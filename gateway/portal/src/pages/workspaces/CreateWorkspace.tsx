import { useNavigate } from "react-router";

import { NameField, parseBytes, Price, Section, SelectField, useClient, useForm, useTenant } from "@/kit";

import type { Catalog } from "../workloads/form/catalog";
import { Columns, DiskField } from "../workloads/form/fields";
import { LaunchForm, LaunchPage } from "../workloads/form/LaunchPage";
import { pricedResources } from "../workloads/form/ResourceFields";
import { initialSetup, setupOf, SetupSections } from "../workloads/form/SetupSections";

const IDLE_MINUTES = [
  { value: "15", label: "After 15 minutes" },
  { value: "60", label: "After an hour" },
  { value: "240", label: "After 4 hours" },
  { value: "1440", label: "After a day" },
  { value: "0", label: "Never" },
];

function WorkspaceForm({ catalog }: { catalog: Catalog }) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const form = useForm({
    initial: { ...initialSetup, name: "", home: "10 GiB", idleMinutes: "60" },
    async submit(values) {
      const body = {
        name: values.name,
        setup: setupOf(values),
        home_bytes: parseBytes(values.home),
        idle_timeout_seconds: Number(values.idleMinutes) * 60,
      };
      return (await api.POST("/api/v1/workspaces", { body })).data;
    },
    onDone: ({ name }) => void navigate(to("workspaces", name)),
  });
  const price = <Price {...pricedResources(form.values)} diskBytes={parseBytes(form.values.home)} />;
  return (
    <LaunchForm area="workspaces" form={form} submit="Create workspace" price={price}>
      <Section
        title="Workspace"
        description="JupyterLab runs if its image or its environment has the package jupyterlab."
        panel
      >
        <NameField form={form} name="name" label="Name" placeholder="lab" autoFocus />
        <Columns>
          <DiskField
            form={form}
            name="home"
            path="home_bytes"
            label="Home folder"
            description="Kept, and billed, until the workspace is deleted."
          />
          <SelectField
            form={form}
            name="idleMinutes"
            path="idle_timeout_seconds"
            label="Stop when idle"
            description="It is not idle while a kernel is busy."
            options={IDLE_MINUTES}
          />
        </Columns>
      </Section>
      <SetupSections form={form} catalog={catalog} />
    </LaunchForm>
  );
}

export function CreateWorkspace() {
  return (
    <LaunchPage area="workspaces" label="Workspaces" title="Create a workspace">
      {(catalog) => <WorkspaceForm catalog={catalog} />}
    </LaunchPage>
  );
}
