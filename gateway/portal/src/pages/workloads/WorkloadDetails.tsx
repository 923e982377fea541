import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";

import { Details, formatBytes, formatDuration, formatWord, Section, TextLink, Time, useTenant } from "@/kit";

import { formatResources, hasEnded, ISOLATIONS, type Workload } from "./workload";

function lines(texts: string[]) {
  if (texts.length === 0) return null;
  return texts.map((text) => (
    <div key={text} className="mono">
      {text}
    </div>
  ));
}

const pairs = (values: Record<string, string> | undefined, between: string) =>
  lines(Object.entries(values ?? {}).map((pair) => pair.join(between)));

const formatMount = ({ volume, path, read_only }: Schemas["Mount"]) =>
  `${volume} at ${path ?? `/volumes/${volume}`}${read_only ? ", read-only" : ""}`;

/** What a workload or a model's program is given, as items of `Details`. */
export function dataDetails({
  variables,
  secrets,
  volumes = [],
}: Pick<Schemas["Setup"], "variables" | "secrets" | "volumes">) {
  return {
    Variables: pairs(variables, "="),
    Secrets: pairs(secrets, " from "),
    Volumes: lines(volumes.map(formatMount)),
  };
}

export function WorkloadDetails({ workload }: { workload: Workload }) {
  const { to } = useTenant();
  const { setup, vm, kind, sweep, cause, started_at, ended_at } = workload;
  const isJob = kind === "job";
  return (
    <SimpleGrid cols={{ base: 1, lg: 2 }}>
      <Section title="Setup" panel>
        <Details
          items={{
            Resources: formatResources(workload),
            Sweep: sweep && <TextLink to={to("sweeps", sweep)}>{sweep}</TextLink>,
            Isolation: !vm && setup.isolation && ISOLATIONS[setup.isolation],
            Environment: setup.environment,
            Image: !setup.environment && (setup.image ?? "The server's default"),
            Disk: vm && formatBytes(vm.disk_bytes),
            "Scratch disk": setup.scratch_bytes && formatBytes(setup.scratch_bytes),
            User: vm?.user,
            "Private address": vm?.address,
            ...dataDetails(setup),
            Labels: pairs(setup.labels, "="),
            Priority: isJob && workload.priority,
            Preemptible: isJob && (workload.preemptible ? "Yes" : "No"),
          }}
        />
      </Section>
      <Section title="History" panel>
        <Details
          items={{
            Created: <Time value={workload.created_at} absolute />,
            Started: started_at && <Time value={started_at} absolute />,
            Ended: hasEnded(workload) && ended_at && <Time value={ended_at} absolute />,
            [isJob ? "Attempts" : "Starts"]: workload.attempts,
            "Billed time": formatDuration(workload.billed_seconds),
            "Last ending": cause && formatWord(cause),
            "Exit code": isJob && workload.exit_code,
            Output: workload.output_bytes ? formatBytes(workload.output_bytes) : null,
          }}
        />
      </Section>
    </SimpleGrid>
  );
}
