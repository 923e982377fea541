import Big from "big.js";

import { Notice, TextLink, useMoney, useTenant } from "@/kit";
import { isPositive } from "@/money";

import { type Account, effectiveCap } from "./account";

/** The most pressing reason for which the account is, or soon will be, refused service. */
export function AccountNotice({ account }: { account: Account }) {
  const money = useMoney();
  const billing = useTenant().to("billing");
  const { standing, owed, payment, balance, spent } = account;
  const cap = effectiveCap(account);
  if (standing !== "good") {
    return (
      <Notice tone="bad" title={`${money(owed)} is unpaid`}>
        <TextLink to={`${billing}?add=credit`}>Pay it</TextLink>{" "}
        {standing === "suspended" ? "to end the suspension." : "to avoid a suspension."}
      </Notice>
    );
  }
  if (cap && new Big(spent).gte(cap)) {
    return (
      <Notice tone="warning" title={`This month's charges have reached the cap of ${money(cap)}`}>
        What costs money is refused until <TextLink to={`${billing}?tab=caps`}>the cap</TextLink> is raised or the month
        ends.
      </Notice>
    );
  }
  if (payment === "prepaid" && !isPositive(balance)) {
    return (
      <Notice tone="warning" title="There is no credit">
        What costs money is refused until you <TextLink to={`${billing}?add=credit`}>add credit</TextLink>.
      </Notice>
    );
  }
  return null;
}
