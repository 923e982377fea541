import { Button, SimpleGrid, Stack } from "@mantine/core";
import type { Schemas } from "anser";
import { Link, useParams } from "react-router";

import {
  type Column,
  Dialog,
  DialogButton,
  formatWord,
  Money,
  PagedTable,
  PageHeader,
  QueryState,
  Section,
  StatusBadge,
  Time,
  useGet,
} from "@/kit";

import { LimitDetails } from "../common/limits";
import { PriceList } from "../common/PriceList";

const columns: Column<Schemas["Plan"]>[] = [
  { header: "Version", cell: ({ version }) => `Version ${version}` },
  { header: "From", cell: ({ created_at }) => <Time value={created_at} absolute /> },
  { header: "Payment", cell: ({ payment }) => formatWord(payment) },
  { header: "Monthly fee", cell: ({ monthly_fee }) => <Money amount={monthly_fee} />, align: "right" },
];

function Version({ plan, onClose }: { plan: Schemas["Plan"]; onClose: () => void }) {
  return (
    <Dialog size="lg" title={`Version ${plan.version} of ${plan.name}`} onClose={onClose}>
      <Stack gap="lg">
        <Section title="Prices">
          <PriceList plan={plan} />
        </Section>
        <Section title="Limits">
          <LimitDetails limits={plan.limits} />
        </Section>
      </Stack>
    </Dialog>
  );
}

export function PlanPage() {
  const { name = "" } = useParams();
  const params = { path: { name } };
  const query = useGet("/api/v1/operator/plans/{name}", { params });
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: "/operator/plans", label: "Plans" }}
        badge={query.data?.private && <StatusBadge status="private" />}
        description={query.data && `Version ${query.data.version}`}
        actions={
          query.data && (
            <Button component={Link} to={`/operator/plans/${name}/revise`}>
              Revise
            </Button>
          )
        }
      />
      <QueryState query={query}>
        {(plan) => (
          <>
            <SimpleGrid cols={{ base: 1, lg: 2 }}>
              <Section title="Prices" description="Before tax. A meter with no price is free." panel>
                <PriceList plan={plan} />
              </Section>
              <Section title="Limits" description="For each tenant that has not been given its own." panel>
                <LimitDetails limits={plan.limits} />
              </Section>
            </SimpleGrid>
            <Section title="Versions" description="Each held from its own time on. None reprices the past.">
              <PagedTable
                label="Versions"
                path="/api/v1/operator/plans/{name}/versions"
                params={params}
                columns={columns}
                rowKey={({ version }) => version}
                actions={(version) => (
                  <DialogButton size="compact-sm" dialog={(close) => <Version plan={version} onClose={close} />}>
                    Show
                  </DialogButton>
                )}
              />
            </Section>
          </>
        )}
      </QueryState>
    </>
  );
}
