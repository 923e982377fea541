import { Group, NativeSelect, TextInput } from "@mantine/core";
import { useDebouncedCallback } from "@mantine/hooks";

import { useUrlState } from "@/kit";
import { useMonth } from "@/money";

import { BY_ENDPOINT, BY_KEY, BY_METER, byLabel } from "./groupings";

const FIXED = new Map([
  ["meter", BY_METER],
  ["endpoint", BY_ENDPOINT],
  ["key", BY_KEY],
]);
const CHOICES = [
  ...[...FIXED].map(([value, { header }]) => ({ value, label: header })),
  { value: "label", label: "Label" },
];

const isName = (text: string) => /^[A-Za-z0-9][\w.-]{0,127}$/.test(text);

/** What the address asks for. There is no grouping while a label has yet to be named. */
export function useFilters() {
  const { month, select } = useMonth({ labelled: true });
  const [by, setBy] = useUrlState("by", "meter");
  const [label, setLabel] = useUrlState("label");
  const labelled = isName(label) ? byLabel(label) : undefined;
  const grouping = by === "label" ? labelled : (FIXED.get(by) ?? BY_METER);
  return { month, monthSelect: select, by, setBy, label, setLabel, grouping };
}

export function Filters({ monthSelect, by, setBy, label, setLabel }: ReturnType<typeof useFilters>) {
  const typeLabel = useDebouncedCallback(setLabel, 300);
  return (
    <Group align="flex-start" gap="sm">
      {monthSelect}
      <NativeSelect label="Group by" data={CHOICES} value={by} onChange={(event) => setBy(event.target.value)} />
      {by === "label" && (
        <TextInput
          label="Name of the label"
          placeholder="team"
          autoCapitalize="none"
          defaultValue={label}
          error={label && !isName(label) && "Use letters, digits, _, - and ."}
          onChange={(event) => typeLabel(event.target.value.trim())}
        />
      )}
    </Group>
  );
}
