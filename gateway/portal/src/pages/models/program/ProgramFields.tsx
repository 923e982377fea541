import { Button } from "@mantine/core";

import { CheckboxField, type FormState, PairsField, QueryState, SelectField, useCan } from "@/kit";

import { type Engine, ENGINES, runsCode } from "../../endpoints/engines";
import { type Catalog, useCatalog } from "../../workloads/form/catalog";
import { checkVariables, partOf, SecretsField } from "../../workloads/form/fields";
import { ImageFields } from "../../workloads/form/ImageFields";
import { MountsField } from "../../workloads/form/MountsField";
import { PRESETS, type ProgramValues, serverOf } from "./program";
import { ServerFields } from "./ServerFields";

const SERVERS = [
  ...Object.entries(PRESETS).map(([value, { label }]) => ({ value, label })),
  { value: "own", label: "A server of your own" },
];

function SetupFields({ form, catalog }: { form: FormState<ProgramValues>; catalog: Catalog }) {
  const canRun = useCan()("run");
  return (
    <>
      <SelectField
        form={form}
        name="environment"
        label="Environment"
        placeholder="None"
        description="One that is built already, in place of an image."
        options={catalog.environments.filter(({ state }) => state === "ready").map(({ name }) => name)}
      />
      {!form.values.environment && (
        <CheckboxField
          form={form}
          name="install"
          label="Install its requirements"
          description="Those of requirements.txt, or else the framework. They are built once into an environment, which is billed as storage."
        />
      )}
      <PairsField form={form} name="variables" label="Variables" noun="variable" check={checkVariables} />
      {canRun && (
        <>
          <SecretsField
            form={form}
            name="secrets"
            label="Secrets"
            secrets={catalog.secrets}
            description="Name a variable, and choose the secret that it gets."
          />
          <MountsField
            form={form}
            name="volumes"
            label="Volumes"
            volumes={catalog.volumes.filter(({ isolation }) => isolation === "container")}
          />
        </>
      )}
    </>
  );
}

function SoftwareFields({ form, aboutImage }: { form: FormState<ProgramValues>; aboutImage?: string }) {
  const catalog = useCatalog();
  const { environment, showsSetup } = form.values;
  return (
    <>
      {!environment && (
        <ImageFields form={form} secrets={catalog.data?.secrets ?? []} label="Image" description={aboutImage} />
      )}
      {showsSetup ? (
        <QueryState query={catalog}>{(loaded) => <SetupFields form={form} catalog={loaded} />}</QueryState>
      ) : (
        <div>
          <Button variant="default" size="xs" onClick={() => form.set("showsSetup", true)}>
            Environment, variables and volumes
          </Button>
        </div>
      )}
    </>
  );
}

interface Props<Values extends object> {
  form: FormState<Values>;
  /** The engine of the files alone. */
  recognised?: Engine;
  hasFiles: boolean;
}

export function ProgramFields<Values extends ProgramValues>({ recognised, hasFiles, ...props }: Props<Values>) {
  const form = partOf<ProgramValues, Values>(props.form);
  const server = serverOf(form.values, recognised);
  const ofFiles = recognised === "openai" ? PRESETS["llama.cpp"].label : recognised && ENGINES[recognised];
  return (
    <>
      <SelectField
        form={form}
        name="server"
        path="preset"
        label="Engine"
        placeholder={hasFiles ? (ofFiles ? `${ofFiles}, as the files suggest` : "As the files suggest") : undefined}
        options={SERVERS}
      />
      {server && <ServerFields form={form} server={server} hasFiles={hasFiles} />}
      {(server || runsCode(recognised)) && (
        <SoftwareFields form={form} aboutImage={server && server !== "own" ? PRESETS[server].aboutImage : undefined} />
      )}
    </>
  );
}
