import { Group, Text } from "@mantine/core";

import { type Column, DataTable, Section, StatusBadge } from "@/kit";

import type { Run } from "./runs";

interface Props {
  title: string;
  /** What a row is. */
  noun: string;
  runs: Run[];
  names: string[];
  /** Undefined if the run lacks it. `exact` tells apart what is rounded alike. */
  read: (run: Run, name: string) => { text: string; exact: string } | undefined;
}

/** A row for each name and a column for each run. Rows that differ are marked, and come first. */
export function Differences({ title, noun, runs, names, read }: Props) {
  if (names.length === 0) return null;
  const differs = (name: string) => new Set(runs.map((run) => read(run, name)?.exact)).size > 1;
  const columns: Column<string>[] = [
    {
      // With a space, it is no job's name.
      header: `Name of ${noun}`,
      cell: (name) => (
        <Group gap="xs">
          {name}
          {differs(name) && <StatusBadge status="differs" tone="busy" />}
        </Group>
      ),
    },
    ...runs.map((run) => ({
      header: run.job.name,
      cell(name: string) {
        const { text = "—", exact } = read(run, name) ?? {};
        return (
          <Text className="mono" span title={exact} c={differs(name) ? undefined : "dimmed"}>
            {text}
          </Text>
        );
      },
    })),
  ];
  const rows = [...names.filter(differs), ...names.filter((name) => !differs(name))];
  return (
    <Section title={title}>
      <DataTable label={title} rows={rows} columns={columns} rowKey={(name) => name} />
    </Section>
  );
}
