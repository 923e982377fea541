// The endpoint that a form deploys to, which may be new or there already.

import { Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import type { Client } from "anser";
import { useNavigate } from "react-router";

import { FieldError, type FormState, isMissing, Notice, useClient, useLoad, useTenant } from "@/kit";

import { partOf } from "../workloads/form/fields";
import { type Endpoint, formatVersion } from "./endpoint";
import { EndpointPrice } from "./EndpointPrice";
import { type Engine, runsCode } from "./engines";
import { changes, DEFAULTS, type Settings, settingsOf } from "./settings";
import { SettingsFields } from "./SettingsFields";
import { type Traffic, TrafficFields, trafficOf } from "./TrafficFields";

export const initialDestination = { ...DEFAULTS, mode: "all" as Traffic["mode"], percent: "10" };
type DestinationValues = typeof initialDestination;

async function findEndpoint({ api }: Client, name: string, signal?: AbortSignal): Promise<Endpoint | null> {
  try {
    return (await api.GET("/api/v1/endpoints/{name}", { params: { path: { name } }, signal })).data;
  } catch (error) {
    if (isMissing(error)) return null;
    throw error;
  }
}

/** `name` is that of the form's field `name`. It is looked up as it is typed, unless the endpoint is `known`. */
export function useDestination(name: string, known?: Endpoint) {
  const client = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const [settled] = useDebouncedValue(name, 200);
  const found = useLoad(
    ["endpoint, if any", settled],
    async (client, signal) => (settled ? findEndpoint(client, settled, signal) : null),
    { enabled: !known, keepPrevious: true },
  );
  const existing = known ?? found.data;
  return {
    existing,
    /** One call both creates and changes, so it must find what the form has shown. */
    async check() {
      if (known || (await findEndpoint(client, name))?.name === existing?.name) return;
      await found.refetch();
      throw new FieldError("name", "The form has changed to suit this name. Check it, and deploy again.");
    },
    async serve(values: DestinationValues, model: string, version?: number): Promise<Endpoint> {
      const body = { model, version, ...(existing ? trafficOf(values) : changes(DEFAULTS, values)) };
      return (await client.api.PUT("/api/v1/endpoints/{name}", { params: { path: { name } }, body })).data;
    },
    visit: ({ name, candidate }: Endpoint) => void navigate(to("endpoints", name) + (candidate ? "?tab=rollout" : "")),
  };
}

interface Props<Values extends object> {
  form: FormState<Values>;
  existing?: Endpoint | null;
  /** Of the version that is deployed, if that is known. */
  engine?: Engine;
  embedding?: boolean;
}

export function DestinationFields<Values extends DestinationValues>({
  form,
  existing,
  engine,
  embedding,
}: Props<Values>) {
  const { values } = form;
  return (
    <>
      {existing ? (
        <>
          <Notice>
            The endpoint {existing.name} serves {formatVersion(existing)} now, and keeps its settings.
            {existing.candidate && ` This ends its ${existing.candidate.mode}, ${formatVersion(existing.candidate)}.`}
          </Notice>
          <TrafficFields form={partOf<Traffic, Values>(form)} modes={["all", "canary", "shadow"]} />
        </>
      ) : (
        <SettingsFields form={partOf<Settings, Values>(form)} engine={engine} />
      )}
      <EndpointPrice settings={existing ? settingsOf(existing) : values} engine={engine} embedding={embedding} />
      {existing?.resources && values.mode !== "all" && (
        <Notice tone="warning">
          While both versions run, you pay for the workers of each.{" "}
          {runsCode(engine) ? "Each needs its own GPU" : "They share the GPU"}, if any.
        </Notice>
      )}
      {form.pending && (
        <Text role="status" c="dimmed" ta="right">
          {runsCode(engine)
            ? "Starting it. Installing its requirements the first time can take minutes…"
            : "Loading the model, and checking its answers…"}
        </Text>
      )}
    </>
  );
}
