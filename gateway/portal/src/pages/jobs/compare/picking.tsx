// Choosing the jobs to compare, in any table of them.

import { Button, Checkbox, Group } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { useNavigate } from "react-router";

import { useTenant } from "@/kit";

/** As with a form's address, the underscore keeps it from hiding a job. */
export const COMPARE = "_compare";
/** One for each of the charts' colours. */
export const MAX_COMPARED = 8;

export function usePicked() {
  const [jobs, setJobs] = useState<string[]>([]);
  const toggle = (job: string) => setJobs(jobs.includes(job) ? jobs.filter((it) => it !== job) : [...jobs, job]);
  return { jobs, toggle };
}

type Picked = ReturnType<typeof usePicked>;

export function Pick({
  picked: { jobs, toggle },
  job,
  children,
}: {
  picked: Picked;
  job: string;
  children: ReactNode;
}) {
  const checked = jobs.includes(job);
  return (
    <Group gap="sm" wrap="nowrap">
      <Checkbox
        size="xs"
        aria-label={`Compare ${job}`}
        checked={checked}
        disabled={!checked && jobs.length >= MAX_COMPARED}
        onChange={() => toggle(job)}
      />
      <div>{children}</div>
    </Group>
  );
}

export function CompareButton({ picked: { jobs } }: { picked: Picked }) {
  const { to } = useTenant();
  const navigate = useNavigate();
  return (
    <Button
      variant="default"
      disabled={jobs.length < 2}
      title={`Tick from 2 to ${MAX_COMPARED} in the table`}
      onClick={() => void navigate(`${to("jobs", COMPARE)}?jobs=${jobs.join()}`)}
    >
      {jobs.length ? `Compare ${jobs.length}` : "Compare"}
    </Button>
  );
}
