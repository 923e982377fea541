import { Text } from "@mantine/core";
import type { Schemas } from "anser";

import { type Column, DataTable, formatNumber, Notice, Time } from "@/kit";

import { formatExecution, formatMs } from "../endpoint";

type Attempt = Schemas["TuningAttempt"];

function measured(header: string, format: (measurement: Schemas["Measurement"]) => string): Column<Attempt> {
  return { header, align: "right", cell: ({ measurement }) => (measurement ? format(measurement) : "—") };
}

const columns: Column<Attempt>[] = [
  {
    header: "Engine",
    cell: ({ execution, failure }) => (
      <>
        {formatExecution(execution)}
        {failure && (
          <Text size="xs" c="dimmed">
            Not used: {failure}
          </Text>
        )}
      </>
    ),
  },
  measured("Batch", ({ batch_rows }) => formatNumber(batch_rows)),
  measured("Rows a second", ({ rows_per_second }) => formatNumber(rows_per_second, rows_per_second < 100 ? 1 : 0)),
  measured("One row", ({ one_row_ms }) => formatMs(one_row_ms)),
  measured("Relative error", ({ relative_error }) => (relative_error ? relative_error.toExponential(1) : "0")),
];

export function Results({ tuning }: { tuning: Schemas["Tuning"] }) {
  const { before, after, attempts, hardware, own_sample, tolerance, tuned_at, unbatched_reason } = tuning;
  const gain =
    before.measurement && after.measurement && after.measurement.rows_per_second / before.measurement.rows_per_second;
  return (
    <>
      <Text>
        {gain && <b>{gain.toFixed(2)} times the untuned speed. </b>}
        Measured <Time value={tuned_at} /> on {hardware}, with {own_sample ? "your sample" : "made-up rows"}
        {tolerance ? ` and a tolerance of ${tolerance}` : ""}.
      </Text>
      {unbatched_reason && <Notice tone="warning">Requests do not share runs: {unbatched_reason}</Notice>}
      <DataTable<Attempt & { moment: string }>
        label="Before and after"
        rows={[
          { ...before, moment: "Before" },
          { ...after, moment: "After" },
        ]}
        rowKey={({ moment }) => moment}
        columns={[{ header: "Tuning", cell: ({ moment }) => moment }, ...columns]}
      />
      <Text fw={600}>What was tried</Text>
      <DataTable label="Attempts" rows={attempts} rowKey={(_, index) => index} columns={columns} />
    </>
  );
}
