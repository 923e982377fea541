import type { Schemas } from "anser";

import { formatWord } from "./format";
import type { Scope } from "./tenant";

export const ROLES: Record<Schemas["Role"], { scopes: Exclude<Scope, `infer:${string}`>[]; summary: string }> = {
  owner: {
    scopes: ["infer", "read", "deploy", "run", "billing", "keys", "members", "audit"],
    summary: "Can do everything, which includes paying the bill and managing keys and members.",
  },
  developer: {
    scopes: ["infer", "read", "deploy", "run"],
    summary: "Can deploy and call models, and run workloads, at the tenant's cost.",
  },
  viewer: { scopes: ["read"], summary: "Can see models, endpoints, workloads and their logs, and change nothing." },
  billing: { scopes: ["billing"], summary: "Can see and pay the bill, and set caps and alerts." },
};

export const ROLE_OPTIONS = Object.keys(ROLES).map((value) => ({ value, label: formatWord(value) }));
