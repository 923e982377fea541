import type { Schemas } from "anser";

import { productName } from "./meters";

export interface Grouping {
  header: string;
  /** For the API's `group_by`, which always tells meters apart. */
  groups: string[];
  nameOf: (line: Schemas["UsageLine"]) => string;
}

export const BY_METER: Grouping = { header: "Meter", groups: [], nameOf: productName };

export const BY_ENDPOINT: Grouping = {
  header: "Endpoint, index or workload",
  groups: ["endpoint"],
  nameOf: (line) => line.endpoint ?? "None",
};

export const BY_KEY: Grouping = { header: "Key or user", groups: ["key"], nameOf: (line) => line.key ?? "No key" };

export const byLabel = (name: string): Grouping => ({
  header: `Label ${name}`,
  groups: [`label:${name}`],
  nameOf: (line) => Object.values(line.labels ?? {})[0] ?? "No label",
});

export const dailyGroups = ({ groups }: Grouping) => ["day", ...groups].join(",");
