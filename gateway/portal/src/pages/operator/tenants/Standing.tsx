import type { Schemas } from "anser";

import { StatusBadge } from "@/kit";

export function Standing({ tenant: { deleted_at, suspended, account } }: { tenant: Schemas["Tenant"] }) {
  if (deleted_at) return <StatusBadge status="deleted" />;
  if (suspended) return <StatusBadge status="suspended" />;
  if (account.standing === "suspended") return <StatusBadge status="suspended for debt" tone="bad" />;
  return <StatusBadge status={account.standing} />;
}
