import { QueryState, Section, Stats, TextLink, useTenant } from "@/kit";
import { formatMonth, isPositive, thisMonth } from "@/money";

import { useAccount } from "../billing/account";
import { AccountNotice } from "../billing/AccountNotice";
import { BalanceStat, SpentStat } from "../billing/figures";
import { DailyCost } from "../usage/DailyCost";
import { BY_METER } from "../usage/groupings";
import { Forecast } from "./Forecast";

export function Spending() {
  const { to } = useTenant();
  const month = thisMonth();
  return (
    <QueryState query={useAccount()}>
      {(account) => (
        <>
          <AccountNotice account={account} />
          <Stats>
            <BalanceStat account={account} />
            <SpentStat account={account} />
            <Forecast account={account} />
          </Stats>
          {isPositive(account.spent) && (
            <Section
              panel
              title={`Daily cost in ${formatMonth(month)}`}
              actions={<TextLink to={to("usage")}>See the usage</TextLink>}
            >
              <DailyCost month={month} grouping={BY_METER} />
            </Section>
          )}
        </>
      )}
    </QueryState>
  );
}
