import { Details, formatMetric, Section } from "@/kit";

/** Parameters or last metrics, by name. Nothing if there are none. */
export function Values({ title, values }: { title: string; values: Record<string, string | number> }) {
  const items = Object.entries(values).map(([name, value]) => [
    name,
    <span className="mono">{typeof value === "number" ? formatMetric(value) : value}</span>,
  ]);
  if (items.length === 0) return null;
  return (
    <Section title={title} panel>
      <Details items={Object.fromEntries(items)} />
    </Section>
  );
}
