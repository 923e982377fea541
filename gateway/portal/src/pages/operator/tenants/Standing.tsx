import type { Schemas } from "anser";

import { StatusBadge } from "@/kit";

export function Standing({ tenant: { suspended, account } }: { tenant: Schemas["Tenant"] }) {
  if (suspended) return <StatusBadge status="suspended" />;
  if (account.standing === "suspended") return <StatusBadge status="suspended for debt" tone="bad" />;
  return <StatusBadge status={account.standing} />;
}
