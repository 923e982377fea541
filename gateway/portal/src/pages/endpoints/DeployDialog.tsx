import { FormDialog, NameField, useForm } from "@/kit";

import { DestinationFields, initialDestination, useDestination } from "./Destination";
import type { Endpoint } from "./endpoint";
import type { Traffic } from "./TrafficFields";
import { useChosenVersion, VersionFields } from "./VersionFields";

interface Props {
  model?: string;
  version?: number;
  /** Without it, the form asks for an endpoint's name, which may be a new one. */
  endpoint?: Endpoint;
  mode?: Traffic["mode"];
  onClose: () => void;
}

/** Makes an endpoint, or rolls a version out to one that there is. */
export function DeployDialog({ endpoint, model = endpoint?.model ?? "", version, mode = "all", onClose }: Props) {
  const form = useForm({
    initial: { ...initialDestination, name: endpoint?.name ?? model, model, version: String(version ?? ""), mode },
    async submit(values): Promise<Endpoint> {
      await destination.check();
      return destination.serve(values, values.model, Number(values.version) || chosen?.version);
    },
    onDone(deployed): void {
      onClose();
      destination.visit(deployed);
    },
  });
  const { values } = form;
  const destination = useDestination(values.name || values.model, endpoint);
  const chosen = useChosenVersion(values);
  const title = endpoint ? `Deploy to ${endpoint.name}` : "Deploy a model";
  return (
    <FormDialog form={form} title={title} submit="Deploy" size="lg" onClose={onClose}>
      <VersionFields form={form} />
      {!endpoint && (
        <NameField form={form} name="name" label="Endpoint" placeholder={values.model} required={false} autoFocus />
      )}
      <DestinationFields
        form={form}
        existing={destination.existing}
        engine={chosen?.engine}
        embedding={chosen?.engine === "onnx" && chosen.files.some(({ path }) => path === "tokenizer.json")}
      />
    </FormDialog>
  );
}
