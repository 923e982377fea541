import type { Schemas } from "anser";

import { TextLink, useTenant } from "@/kit";

import { formatVersion } from "./endpoint";

export function VersionLink({ model, version }: Schemas["VersionName"]) {
  const { to } = useTenant();
  return <TextLink to={to("models", model, "versions", version)}>{formatVersion({ model, version })}</TextLink>;
}
