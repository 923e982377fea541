import { Button, Group } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { type ReactNode, useState } from "react";

import { type FormState, LabelsField, type Pairs, PairsField, parseBytes, Section, SelectField } from "@/kit";

import { BuildDialog } from "../environments/BuildDialog";
import { CreateEnvironment } from "../environments/CreateEnvironment";
import type { Catalog } from "./catalog";
import {
  checkVariables,
  Columns,
  DiskField,
  type IsolationChoice,
  IsolationField,
  partOf,
  SecretsField,
} from "./fields";
import { ImageFields, imageOf, initialImage } from "./ImageFields";
import { type Mounts, MountsField } from "./MountsField";
import { initialResources, ResourceFields, resourcesOf } from "./ResourceFields";

export const initialSetup = {
  ...initialResources,
  ...initialImage,
  isolation: "" as IsolationChoice,
  scratch: "10 GiB",
  environment: "",
  variables: [] as Pairs,
  secrets: [] as Pairs,
  volumes: [] as Mounts,
  labels: [] as Pairs,
};
type SetupValues = typeof initialSetup;

export function setupOf(values: SetupValues): Schemas["Setup"] {
  const { isolation, scratch, environment, variables, secrets, volumes, labels } = values;
  return {
    ...resourcesOf(values),
    ...(environment ? { environment } : imageOf(values)),
    isolation: isolation || undefined,
    scratch_bytes: parseBytes(scratch),
    variables: Object.fromEntries(variables),
    secrets: Object.fromEntries(secrets),
    volumes,
    labels: Object.fromEntries(labels),
  };
}

function Software({ form, catalog, software }: Props<SetupValues>) {
  const [dialog, setDialog] = useState<"create" | "build">();
  const { environment, isolation } = form.values;
  const isReady = (name: string) => catalog.environments.some((it) => it.name === name && it.state === "ready");
  const options = catalog.environments.map(({ name, state }) => ({
    value: name,
    label: state === "ready" ? name : `${name} (${state})`,
  }));
  return (
    <Section title="Software" panel>
      <SelectField
        form={form}
        name="environment"
        label="Environment"
        placeholder="None"
        description="An image with Python packages, which are installed once."
        options={options}
        check={(name) => (isReady(name) ? undefined : "It is not ready. Its build log says why.")}
      />
      <Group gap="xs">
        <Button variant="default" size="xs" leftSection={<Plus size={14} />} onClick={() => setDialog("create")}>
          New environment
        </Button>
        {environment && !isReady(environment) && (
          <Button variant="default" size="xs" onClick={() => setDialog("build")}>
            Build log
          </Button>
        )}
      </Group>
      {!environment && <ImageFields form={form} secrets={catalog.secrets} label="Image" />}
      {software}
      {dialog === "create" && (
        <CreateEnvironment
          isolation={isolation}
          onClose={() => setDialog(undefined)}
          onCreated={({ name, state }) => {
            form.set("environment", name);
            setDialog(state === "ready" ? undefined : "build");
          }}
        />
      )}
      {dialog === "build" && <BuildDialog name={environment} onClose={() => setDialog(undefined)} />}
    </Section>
  );
}

interface Props<Values extends object> {
  form: FormState<Values>;
  catalog: Catalog;
  /** Further fields among the resources. */
  children?: ReactNode;
  /** Further fields after the image. */
  software?: ReactNode;
}

/** What jobs and workspaces have in common. */
export function SetupSections<Values extends SetupValues>({ catalog, children, software, ...props }: Props<Values>) {
  const form = partOf<SetupValues, Values>(props.form);
  const { isolation } = form.values;
  const suits = (it: { isolation: Schemas["Isolation"] }) => !isolation || it.isolation === isolation;
  return (
    <>
      <Section title="Resources" panel>
        <ResourceFields form={form} offers={catalog.offers.filter(suits)} whole={{ gpu: isolation === "vm" }} />
        <Columns>
          <DiskField
            form={form}
            name="scratch"
            path="scratch_bytes"
            label="Scratch disk"
            description="For the working folder and /tmp. It is not kept."
          />
          <IsolationField
            form={form}
            name="isolation"
            label="Isolation"
            offers={catalog.offers}
            description="A container shares its host's kernel."
          />
        </Columns>
        {children}
      </Section>
      <Software form={form} catalog={catalog} software={software} />
      <Section title="Variables and data" panel>
        <PairsField form={form} name="variables" label="Variables" noun="variable" check={checkVariables} />
        <SecretsField
          form={form}
          name="secrets"
          label="Secrets"
          secrets={catalog.secrets}
          description="Name a variable, and choose the secret that it gets."
        />
        <MountsField form={form} name="volumes" label="Volumes" volumes={catalog.volumes.filter(suits)} />
        <LabelsField form={form} name="labels" />
      </Section>
    </>
  );
}
