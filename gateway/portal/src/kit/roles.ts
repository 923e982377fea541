import type { Schemas } from "anser";

import { formatWord } from "./format";
import type { Scope } from "./tenant";

export const ROLES: Record<Schemas["Role"], { scopes: Exclude<Scope, `infer:${string}`>[]; can: string }> = {
  owner: {
    scopes: ["infer", "read", "deploy", "run", "billing", "keys", "members", "audit"],
    can: "do everything, even pay the bill and manage keys and members",
  },
  developer: {
    scopes: ["infer", "read", "deploy", "run"],
    can: "deploy and call models, fill and search indexes, and run workloads, at the tenant's cost",
  },
  viewer: { scopes: ["read"], can: "see models, endpoints, indexes, workloads and their logs, and change nothing" },
  billing: { scopes: ["billing"], can: "see and pay the bill, and set caps and alerts" },
};

export const ROLE_OPTIONS = Object.keys(ROLES).map((value) => ({ value, label: formatWord(value) }));
