import { Checkbox, Group, Text, Title } from "@mantine/core";
import { useState } from "react";

import { CurveChart, type CurveProps } from "@/kit";

/** Over a narrower range, a log scale shows nothing more. */
const WIDE_RATIO = 100;

export function CurvePanel({ note, ...chart }: Omit<CurveProps, "log"> & { note?: string }) {
  const [log, setLog] = useState(false);
  const values = chart.curves.flatMap(({ points }) => points.map(({ y }) => y));
  const least = Math.min(...values);
  const isWide = least > 0 && Math.max(...values) > WIDE_RATIO * least;
  return (
    <div className="panel" role="group" aria-label={chart.label}>
      <Group justify="space-between" gap="xs" mb="xs">
        <Title order={3} style={{ overflowWrap: "anywhere" }}>
          {chart.label}{" "}
          <Text span size="xs" c="dimmed">
            {note}
          </Text>
        </Title>
        {isWide && (
          <Checkbox size="xs" label="Log scale" checked={log} onChange={(event) => setLog(event.target.checked)} />
        )}
      </Group>
      <CurveChart {...chart} log={log && isWide} />
    </div>
  );
}
