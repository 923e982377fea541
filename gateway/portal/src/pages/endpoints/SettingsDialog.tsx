import { useState } from "react";

import { FormDialog, useClient, useForm } from "@/kit";

import { embeds, type Endpoint } from "./endpoint";
import { EndpointPrice } from "./EndpointPrice";
import { changes, settingsOf } from "./settings";
import { SettingsFields } from "./SettingsFields";

export function SettingsDialog({ endpoint, onClose }: { endpoint: Endpoint; onClose: () => void }) {
  const { api } = useClient();
  const { name, engine } = endpoint;
  const [initial] = useState(() => settingsOf(endpoint));
  const form = useForm({
    initial,
    submit: (settings) =>
      api.PUT("/api/v1/endpoints/{name}", { params: { path: { name } }, body: changes(initial, settings) }),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Settings of ${name}`} submit="Save" size="lg" onClose={onClose}>
      <SettingsFields form={form} engine={engine} hasMaximum={initial.max_replicas !== ""} />
      <EndpointPrice settings={form.values} engine={engine} embedding={embeds(endpoint)} />
    </FormDialog>
  );
}
