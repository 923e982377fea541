import type { Schemas } from "anser";
import { Fragment } from "react";

import { TextLink, useAll, useTenant } from "@/kit";

/** The endpoints that have a version as their stable one or their candidate. */
export function ServedBy({ model, version }: Schemas["VersionName"]) {
  const { to } = useTenant();
  const { data: endpoints, error } = useAll("/api/v1/endpoints");
  if (!endpoints) return error ? "Unknown" : "…";
  const isIt = (served?: Schemas["VersionName"] | null) => served?.model === model && served.version === version;
  const serving = endpoints.filter((endpoint) => isIt(endpoint) || isIt(endpoint.candidate));
  if (serving.length === 0) return "No endpoint";
  return serving.map(({ name, candidate }, index) => (
    <Fragment key={name}>
      {index > 0 && ", "}
      <TextLink to={to("endpoints", name)}>{isIt(candidate) ? `${name} (${candidate?.mode})` : name}</TextLink>
    </Fragment>
  ));
}
