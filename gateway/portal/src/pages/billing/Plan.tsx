import type { Schemas } from "anser";
import Big from "big.js";

import { type Column, DataTable, Details, Empty, formatNumber, Money, QueryState, Section, useAll } from "@/kit";
import { isPositive } from "@/money";

import { meterOf, METERS, productName } from "../usage/meters";
import { type Account } from "./account";

const PAYMENTS = {
  prepaid: "Prepaid: what the credit cannot cover is refused",
  postpaid: "Postpaid: each month's charges are invoiced after it ends",
};

/** Every meter, as one that the plan leaves out is free. */
function pricesOf({ prices }: Schemas["Plan"]): Schemas["Price"][] {
  return [...new Set([...Object.keys(METERS), ...prices.map(({ meter }) => meter)])].flatMap((meter) => {
    const own = prices.filter((price) => price.meter === meter);
    return own.some((price) => !price.gpu_type) ? own : [{ meter }, ...own];
  });
}

function Rate({ meter, unitPrice }: { meter: string; unitPrice: string }) {
  const { per, count = 1 } = meterOf(meter);
  if (!isPositive(unitPrice)) return "Free";
  return (
    <>
      <Money amount={new Big(unitPrice).times(count).toFixed()} exact /> per {per}
    </>
  );
}

function Rates({ price: { meter, unit_price, graduated, volume } }: { price: Schemas["Price"] }) {
  const tiers = graduated ?? volume;
  if (!tiers) return <Rate meter={meter} unitPrice={unit_price ?? "0"} />;
  return tiers.map(({ up_to, unit_price }, index) => {
    const bound = up_to ? `up to ${formatNumber(up_to)}` : `over ${formatNumber(tiers[index - 1]?.up_to ?? 0)}`;
    return (
      <div key={index}>
        <Rate meter={meter} unitPrice={unit_price} />, {volume ? `for all, in a month of ${bound}` : bound}
      </div>
    );
  });
}

const columns: Column<Schemas["Price"]>[] = [
  { header: "Meter", cell: productName },
  { header: "Price", cell: (price) => <Rates price={price} /> },
  {
    header: "Free each month",
    cell: ({ free, meter }) => (free ? `${formatNumber(free)} ${meterOf(meter).units}` : ""),
  },
];

function QpsTerms({ qps: { form, unit_price, reserved, excess_price } }: { qps: Schemas["QpsPrice"] }) {
  const price = <Money amount={unit_price} exact />;
  if (form === "daily_peak") return <>{price} for each QPS of each day's busiest minute</>;
  if (form === "percentile") return <>{price} for each QPS of the month's 95th percentile</>;
  return (
    <>
      {reserved} reserved, at {price} each per hour, and <Money amount={excess_price ?? "0"} exact /> for each request
      beyond them
    </>
  );
}

function Terms({ plan }: { plan: Schemas["Plan"] }) {
  const discount = plan.preemptible_discount_percent;
  return (
    <>
      <Section panel title="Your plan" description="The operator can move you to another.">
        <Details
          items={{
            Name: `${plan.name}, version ${plan.version}`,
            Payment: PAYMENTS[plan.payment],
            "Monthly fee": isPositive(plan.monthly_fee) ? <Money amount={plan.monthly_fee} exact /> : "None",
            QPS: plan.qps && <QpsTerms qps={plan.qps} />,
            "Preemptible jobs": discount > 0 && `${discount}% off their time`,
          }}
        />
      </Section>
      <Section title="Prices" description="Before tax. Tiers count a month's units after the free ones.">
        <DataTable label="Prices" rows={pricesOf(plan)} columns={columns} rowKey={productName} />
      </Section>
    </>
  );
}

export function Plan({ account }: { account: Account }) {
  // `/prices` needs the scope `read`, which the billing role lacks.
  const plans = useAll("/api/v1/plans");
  return (
    <QueryState query={plans}>
      {(all) => {
        const plan = all.find(({ name }) => name === account.plan);
        return plan ? <Terms plan={plan} /> : <Empty title="Your plan has just changed">Reload to see it.</Empty>;
      }}
    </QueryState>
  );
}
