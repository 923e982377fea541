import { Button, Group } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { Link, Route, Routes } from "react-router";

import { type Column, formatWord, Money, NotFound, PagedTable, PageHeader, StatusBadge, Time } from "@/kit";

import { PlanLink } from "../common/links";
import { meterName } from "../common/words";
import { CreatePlan, RevisePlan } from "./PlanForm";
import { PlanPage } from "./PlanPage";

function chargesOf({ prices, qps }: Schemas["Plan"]): string {
  const names = new Set([...prices.map(({ meter }) => meterName(meter)), ...(qps ? ["QPS"] : [])]);
  return [...names].join(" · ") || "Nothing";
}

const columns: Column<Schemas["Plan"]>[] = [
  {
    header: "Name",
    cell: (plan) => (
      <Group gap="xs">
        <PlanLink name={plan.name} />
        {plan.private && <StatusBadge status="private" />}
      </Group>
    ),
  },
  { header: "Payment", cell: ({ payment }) => formatWord(payment) },
  { header: "Charges for", cell: chargesOf },
  { header: "Monthly fee", cell: ({ monthly_fee }) => <Money amount={monthly_fee} />, align: "right" },
  { header: "Version", cell: ({ version }) => version, align: "right" },
  { header: "Since", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

function PlanList() {
  return (
    <>
      <PageHeader
        title="Plans"
        description="The prices and limits that tenants are on."
        actions={
          <Button component={Link} to="/operator/plans/_new" leftSection={<Plus size={16} />}>
            Create plan
          </Button>
        }
      />
      <PagedTable label="Plans" path="/api/v1/operator/plans" columns={columns} rowKey={({ name }) => name} />
    </>
  );
}

export default function Plans() {
  return (
    <Routes>
      <Route index element={<PlanList />} />
      {/* No name starts with an underscore. */}
      <Route path="_new" element={<CreatePlan />} />
      <Route path=":name" element={<PlanPage />} />
      <Route path=":name/revise" element={<RevisePlan />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
