import { Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import type { Client } from "anser";
import { useNavigate } from "react-router";

import { FieldError, FormDialog, isMissing, NameField, Notice, useClient, useForm, useLoad, useTenant } from "@/kit";

import { type Endpoint, formatVersion } from "./endpoint";
import { EndpointPrice } from "./EndpointPrice";
import { changes, DEFAULTS, settingsOf } from "./settings";
import { SettingsFields } from "./SettingsFields";
import { type Traffic, TrafficFields, trafficOf } from "./TrafficFields";
import { useChosenVersion, VersionFields } from "./VersionFields";

interface Props {
  model?: string;
  version?: number;
  /** Without it, the form asks for an endpoint's name, which may be a new one. */
  endpoint?: Endpoint;
  mode?: Traffic["mode"];
  onClose: () => void;
}

async function findEndpoint({ api }: Client, name: string, signal?: AbortSignal): Promise<Endpoint | null> {
  try {
    return (await api.GET("/api/v1/endpoints/{name}", { params: { path: { name } }, signal })).data;
  } catch (error) {
    if (isMissing(error)) return null;
    throw error;
  }
}

function useEndpointNamed(typed: string, enabled: boolean) {
  const [name] = useDebouncedValue(typed, 200);
  return useLoad(
    ["endpoint, if any", name],
    async (client, signal) => (name ? findEndpoint(client, name, signal) : null),
    {
      enabled,
      keepPrevious: true,
    },
  );
}

/** Makes an endpoint, or rolls a version out to one that there is. */
export function DeployDialog({ endpoint, model = endpoint?.model ?? "", version, mode = "all", onClose }: Props) {
  const client = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const form = useForm({
    initial: { ...DEFAULTS, name: endpoint?.name ?? model, model, version: String(version ?? ""), mode, percent: "10" },
    async submit(values): Promise<Endpoint> {
      const name = values.name || values.model;
      // One call both creates and changes, so it must find what the form has shown.
      if (!endpoint && (await findEndpoint(client, name))?.name !== existing?.name) {
        await named.refetch();
        throw new FieldError("name", "The form has changed to suit this name. Check it, and deploy again.");
      }
      const served = { model: values.model, version: Number(values.version) || chosen?.version };
      const body = { ...served, ...(existing ? trafficOf(values) : changes(DEFAULTS, values)) };
      return (await client.api.PUT("/api/v1/endpoints/{name}", { params: { path: { name } }, body })).data;
    },
    onDone({ name, candidate }) {
      onClose();
      void navigate(to("endpoints", name) + (candidate ? "?tab=rollout" : ""));
    },
  });
  const { values } = form;
  const named = useEndpointNamed(values.name || values.model, !endpoint);
  const existing = endpoint ?? named.data;
  const chosen = useChosenVersion(values);
  const title = endpoint ? `Deploy to ${endpoint.name}` : "Deploy a model";
  return (
    <FormDialog form={form} title={title} submit="Deploy" size="lg" onClose={onClose}>
      <VersionFields form={form} />
      {!endpoint && (
        <NameField form={form} name="name" label="Endpoint" placeholder={values.model} required={false} autoFocus />
      )}
      {existing ? (
        <>
          <Notice>
            The endpoint {existing.name} serves {formatVersion(existing)} now, and keeps its settings.
            {existing.candidate && ` This ends its ${existing.candidate.mode}, ${formatVersion(existing.candidate)}.`}
          </Notice>
          <TrafficFields form={form} modes={["all", "canary", "shadow"]} />
        </>
      ) : (
        <SettingsFields form={form} />
      )}
      <EndpointPrice
        settings={existing ? settingsOf(existing) : values}
        embedding={chosen?.files.some(({ path }) => path === "tokenizer.json") ?? false}
      />
      {existing?.resources && values.mode !== "all" && (
        <Notice tone="warning">
          While both versions run, you pay for the workers of each. They share the GPU, if any.
        </Notice>
      )}
      {form.pending && (
        <Text role="status" c="dimmed" ta="right">
          Loading the model, and checking its answers…
        </Text>
      )}
    </FormDialog>
  );
}
