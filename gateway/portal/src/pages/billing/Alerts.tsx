import { Button, SimpleGrid, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import {
  type Column,
  ConfirmButton,
  Details,
  DialogButton,
  Empty,
  ErrorNotice,
  PagedTable,
  QueryState,
  SecretDialog,
  Section,
  StatusBadge,
  Time,
  useAction,
  useClient,
  useGet,
  useMoney,
  useServerInfo,
} from "@/kit";

import { EditDestinations, EditThresholds, useUpdateAlerts } from "./AlertForms";

interface Props {
  alerts: Schemas["Alerts"];
}

export function Alerts() {
  return (
    <QueryState query={useGet("/api/v1/alerts")}>
      {(alerts) => (
        <>
          <SimpleGrid cols={{ base: 1, lg: 2 }} spacing="sm">
            <Thresholds alerts={alerts} />
            <Destinations alerts={alerts} />
          </SimpleGrid>
          <Deliveries alerts={alerts} />
        </>
      )}
    </QueryState>
  );
}

function Thresholds({ alerts }: Props) {
  const money = useMoney();
  const edit = (
    <DialogButton dialog={(close) => <EditThresholds alerts={alerts} onClose={close} />}>Change</DialogButton>
  );
  return (
    <Section panel title="When to alert" actions={edit}>
      <Details
        items={{
          "Charges pass": alerts.spend.map((amount) => money(amount)).join(", ") || "Off",
          "Share of the cap": alerts.cap_percent.map((percent) => `${percent}%`).join(", ") || "Off",
          "Balance under": alerts.low_balance ? money(alerts.low_balance) : "Off",
        }}
      />
      <Text size="xs" c="dimmed">
        A cap that is reached, an invoice, a declined card, a change of standing and a stopped workload always alert.
      </Text>
    </Section>
  );
}

function Destinations({ alerts }: Props) {
  const update = useUpdateAlerts();
  const { sends_mail } = useServerInfo();
  const [secret, setSecret] = useState<string | null>();
  const showSecret = (saved: Schemas["Alerts"]) => setSecret(saved.webhook_secret);
  const actions = (
    <>
      {alerts.webhook_url && (
        <ConfirmButton
          size="sm"
          label="New secret"
          title="Replace the webhook's secret?"
          confirm="Replace"
          onConfirm={() => update({ new_secret: true }).then(showSecret)}
        >
          Your receiver will reject alerts until it has the new one.
        </ConfirmButton>
      )}
      <DialogButton dialog={(close) => <EditDestinations alerts={alerts} onClose={close} onSaved={showSecret} />}>
        Change
      </DialogButton>
    </>
  );
  return (
    <Section panel title="Where alerts go" actions={actions}>
      <Details
        items={{
          Webhook: alerts.webhook_url ?? "None",
          Email: alerts.emails.join(", ") || (sends_mail ? "None" : "This server sends no mail"),
        }}
      />
      {secret && (
        <SecretDialog title="The webhook's signing secret" secret={secret} onClose={() => setSecret(undefined)}>
          Any Standard Webhooks library verifies alerts with it.
        </SecretDialog>
      )}
    </Section>
  );
}

const columns: Column<Schemas["Delivery"]>[] = [
  { header: "Event", cell: ({ event }) => <span className="mono">{event}</span> },
  { header: "To", cell: ({ email }) => email ?? "Webhook" },
  { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
  { header: "Attempts", cell: ({ attempts }) => attempts, secondary: true },
  { header: "Last error", cell: ({ last_error }) => last_error },
  { header: "Time", cell: ({ created_at }) => <Time value={created_at} /> },
];

function Deliveries({ alerts }: Props) {
  const { api } = useClient();
  const test = useAction(() => api.POST("/api/v1/alerts/test"));
  const reachable = Boolean(alerts.webhook_url) || alerts.emails.length > 0;
  const button = reachable && (
    <Button variant="default" loading={test.isPending} onClick={() => test.mutate()}>
      Send a test
    </Button>
  );
  return (
    <Section title="Deliveries" description="One that fails is tried again for three days." actions={button}>
      <ErrorNotice error={test.error} />
      <PagedTable
        label="Deliveries"
        path="/api/v1/alerts/deliveries"
        poll={3000}
        columns={columns}
        rowKey={({ id }) => id}
        empty={<Empty title="No alerts yet">{!reachable && "They have nowhere to go until you say where."}</Empty>}
      />
    </Section>
  );
}
