import { Text } from "@mantine/core";
import type { Schemas } from "anser";

import { Details, formatNumber, formatWord, useMoney } from "@/kit";

import { meterName } from "./words";

function useExactMoney() {
  const money = useMoney();
  return (amount: string) => money(amount, { exact: true });
}

function Price({ price: { free, unit_price, graduated, volume } }: { price: Schemas["Price"] }) {
  const money = useExactMoney();
  const tiers = graduated ?? volume ?? [];
  function range({ up_to }: Schemas["Tier"], index: number) {
    const start = tiers[index - 1]?.up_to;
    if (up_to != null) return `up to ${formatNumber(up_to)}`;
    return start == null ? "each" : `above ${formatNumber(start)}`;
  }
  const notes = [graduated && "Graduated", volume && "By volume", free && `${formatNumber(free)} free each month`];
  return (
    <>
      {unit_price && `${money(unit_price)} each`}
      {tiers.map((tier, index) => (
        <div key={index}>
          {money(tier.unit_price)} {range(tier, index)}
        </div>
      ))}
      <Text size="xs" c="dimmed">
        {notes.filter(Boolean).join(", ")}
      </Text>
    </>
  );
}

function QpsPrice({ qps: { form, unit_price, reserved, excess_price } }: { qps: Schemas["QpsPrice"] }) {
  const money = useExactMoney();
  if (form === "daily_peak") return `${money(unit_price)} for each QPS of each day's peak`;
  if (form === "percentile") return `${money(unit_price)} for each QPS of the month's 95th percentile`;
  return `${reserved} reserved, each at ${money(unit_price)} an hour; ${money(excess_price ?? "0")} for each request beyond`;
}

export function PriceList({ plan }: { plan: Schemas["Plan"] }) {
  const money = useExactMoney();
  const prices = plan.prices.map((price) => [meterName(price.meter, price.gpu_type), <Price price={price} />] as const);
  return (
    <Details
      items={{
        Payment: formatWord(plan.payment),
        "Monthly fee": money(plan.monthly_fee),
        ...Object.fromEntries(prices),
        QPS: plan.qps && <QpsPrice qps={plan.qps} />,
        "Preemptible jobs": plan.preemptible_discount_percent > 0 && `${plan.preemptible_discount_percent}% off`,
      }}
    />
  );
}
