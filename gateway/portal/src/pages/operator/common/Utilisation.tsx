import { Progress } from "@mantine/core";
import type { Schemas } from "anser";

import { formatBytes, formatNumber, Stat, Stats } from "@/kit";

import { capacityOf, type Use } from "./capacity";

export const formatUse = ({ held, total }: Use, format: (amount: number) => string = formatNumber) =>
  `${format(held)} of ${format(total)}`;

function Gauge({ label, use, format }: { label: string; use: Use; format?: (amount: number) => string }) {
  if (use.total === 0) return <Stat label={label} value="—" hint="None on offer" />;
  const percent = (100 * use.held) / use.total;
  const hint = (
    <>
      <Progress aria-label={`Share of ${label} held`} value={Math.min(percent, 100)} color="var(--chart-0)" my={6} />
      {formatUse(use, format)} held
    </>
  );
  return <Stat label={label} value={percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`} hint={hint} />;
}

export function Utilisation({ machines }: { machines: Schemas["Machine"][] }) {
  const { gpus, cores, memory } = capacityOf(machines);
  return (
    <Stats>
      <Gauge label="GPUs" use={gpus} />
      <Gauge label="Cores" use={cores} />
      <Gauge label="Memory" use={memory} format={formatBytes} />
    </Stats>
  );
}
