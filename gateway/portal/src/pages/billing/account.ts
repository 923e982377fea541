import type { Schemas } from "anser";
import Big from "big.js";

import { useCan, useClient, useGet } from "@/kit";

export type Account = Schemas["Account"];

export function useAccount() {
  return useGet("/api/v1/account", { poll: 5000, enabled: useCan()("billing") });
}

export function useUpdateAccount() {
  const { api } = useClient();
  return (body: Schemas["AccountUpdate"]) => api.PATCH("/api/v1/account", { body });
}

/** The lower of the tenant's own and the operator's. */
export function effectiveCap({ cap, operator_cap }: Account): string | undefined {
  return [cap, operator_cap].filter((it) => it != null).sort((a, b) => new Big(a).cmp(b))[0];
}
