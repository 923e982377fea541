import type { Schemas } from "anser";
import Big from "big.js";
import { useParams } from "react-router";

import {
  ConfirmButton,
  DialogButton,
  formatDate,
  Money,
  Notice,
  PageHeader,
  PageTabs,
  QueryState,
  Stat,
  Stats,
  useClient,
  useGet,
  useMoney,
} from "@/kit";

import { AddCredit } from "./AddCredit";
import { Invoices } from "./Invoices";
import { DeleteButton, ExportButton } from "./leaving";
import { Ledger } from "./Ledger";
import { Members } from "./Members";
import { Payments, RecordPayment } from "./Payments";
import { Standing } from "./Standing";
import { Terms } from "./Terms";
import { Usage } from "./Usage";

type Tenant = Schemas["Tenant"];

function SuspendButton({ tenant: { name, suspended } }: { tenant: Tenant }) {
  const { api } = useClient();
  const verb = suspended ? "Resume" : "Suspend";
  return (
    <ConfirmButton
      // If someone else does it first, an open dialog must close, and not turn into its opposite.
      key={verb}
      size="sm"
      title={`${verb} ${name}?`}
      confirm={verb}
      danger={!suspended}
      onConfirm={() =>
        api.PATCH("/api/v1/operator/tenants/{name}", { params: { path: { name } }, body: { suspended: !suspended } })
      }
    >
      {suspended
        ? "It can use everything again, unless it is also suspended for not paying."
        : "It can see and pay its bill, and do nothing else: its endpoints and indexes refuse every request. Nothing is deleted."}
    </ConfirmButton>
  );
}

function Actions({ tenant }: { tenant: Tenant }) {
  const { name, deleted_at } = tenant;
  return (
    <>
      {!deleted_at && <SuspendButton tenant={tenant} />}
      <DialogButton dialog={(close) => <RecordPayment tenant={name} onClose={close} />}>Record payment</DialogButton>
      {!deleted_at && (
        <DialogButton dialog={(close) => <AddCredit tenant={name} onClose={close} />}>Add credit</DialogButton>
      )}
      <ExportButton tenant={tenant} />
      {!deleted_at && <DeleteButton tenant={tenant} />}
    </>
  );
}

function Figures({ account }: { account: Schemas["Account"] }) {
  const money = useMoney();
  const [cap] = [account.cap, account.operator_cap]
    .filter((it) => it != null)
    .sort((one, other) => new Big(one).cmp(other));
  const expiring = account.promotions.reduce((sum, { remaining }) => sum.plus(remaining), new Big(0));
  return (
    <Stats>
      <Stat
        label="Balance"
        value={<Money amount={account.balance} />}
        hint={expiring.gt(0) && `${money(expiring.toFixed())} of it expires`}
      />
      <Stat
        label="This month"
        value={<Money amount={account.spent} />}
        hint={cap ? `Before tax, of a cap of ${money(cap)}` : "Before tax"}
      />
      <Stat label="Owed" value={<Money amount={account.owed} />} hint="Unpaid invoices, and payments taken back" />
    </Stats>
  );
}

export function TenantPage() {
  const { name = "" } = useParams();
  const query = useGet("/api/v1/operator/tenants/{name}", { params: { path: { name } }, poll: 5000 });
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: "/operator/tenants", label: "Tenants" }}
        badge={query.data && <Standing tenant={query.data} />}
        actions={query.data && <Actions key={name} tenant={query.data} />}
      />
      <QueryState key={name} query={query}>
        {(tenant) => (
          <>
            {tenant.deleted_at && (
              <Notice>
                It was deleted on {formatDate(tenant.deleted_at)}. Its name, financial records and audit log are kept.
              </Notice>
            )}
            {!tenant.deleted_at && tenant.account.standing === "suspended" && (
              <Notice tone="bad">It is suspended for not paying. That ends when what is overdue is paid.</Notice>
            )}
            <Figures account={tenant.account} />
            <PageTabs
              tabs={[
                { id: "terms", label: "Terms", content: <Terms tenant={tenant} /> },
                { id: "usage", label: "Usage", content: <Usage tenant={name} /> },
                { id: "invoices", label: "Invoices", content: <Invoices tenant={name} /> },
                { id: "payments", label: "Payments", content: <Payments tenant={name} /> },
                { id: "ledger", label: "Ledger", content: <Ledger tenant={name} /> },
                !tenant.deleted_at && { id: "members", label: "Members", content: <Members tenant={name} /> },
              ]}
            />
          </>
        )}
      </QueryState>
    </>
  );
}
