import { Button } from "@mantine/core";
import { Plus } from "lucide-react";

import { Money, PageHeader, PageTabs, QueryState, Stat, Stats, TextLink, useTenant, useUrlState } from "@/kit";

import { useAccount } from "./account";
import { AccountNotice } from "./AccountNotice";
import { AddCredit } from "./AddCredit";
import { Address } from "./Address";
import { Alerts } from "./Alerts";
import { Caps } from "./Caps";
import { CheckoutOutcome } from "./CheckoutOutcome";
import { BalanceStat, SpentStat } from "./figures";
import { Ledger } from "./Ledger";
import { Payments } from "./Payments";
import { Plan } from "./Plan";

export default function Billing() {
  const { to } = useTenant();
  const query = useAccount();
  // In the address, so that other pages can link to the dialog.
  const [adding, setAdding] = useUrlState("add");
  const [after] = useUrlState("after");
  return (
    <>
      <PageHeader
        title="Billing"
        description="Your balance and plan, how you pay, and what limits your spending."
        actions={
          <Button leftSection={<Plus size={16} />} onClick={() => setAdding("credit")}>
            Add credit
          </Button>
        }
      />
      {after === "checkout" && <CheckoutOutcome />}
      <QueryState query={query}>
        {(account) => (
          <>
            <AccountNotice account={account} />
            <Stats>
              <BalanceStat account={account} />
              <SpentStat account={account} />
              <Stat
                label="Unpaid"
                value={<Money amount={account.owed} />}
                hint={<TextLink to={to("invoices")}>See the invoices</TextLink>}
              />
            </Stats>
            <PageTabs
              tabs={[
                { id: "payments", label: "Payments", content: <Payments account={account} /> },
                { id: "plan", label: "Plan", content: <Plan key={account.plan} account={account} /> },
                { id: "caps", label: "Caps", content: <Caps account={account} /> },
                { id: "alerts", label: "Alerts", content: <Alerts /> },
                { id: "address", label: "Address", content: <Address account={account} /> },
                { id: "ledger", label: "Ledger", content: <Ledger /> },
              ]}
            />
            {adding && <AddCredit account={account} onClose={() => setAdding("")} />}
          </>
        )}
      </QueryState>
    </>
  );
}
