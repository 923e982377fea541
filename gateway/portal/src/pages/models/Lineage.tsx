import { SimpleGrid, Text } from "@mantine/core";
import type { Schemas } from "anser";

import { CodeBlock, Details, isMissing, Section, TextLink, useGet, useTenant } from "@/kit";

import { formatCommand } from "../jobs/command";
import { Values } from "../jobs/metrics/Values";
import { named } from "../workloads/workload";

const mono = (text: string) => (
  <div key={text} className="mono">
    {text}
  </div>
);

export function Lineage({ lineage }: { lineage: Schemas["Lineage"] }) {
  const { to } = useTenant();
  const { job, job_id, sweep, command, code, image, environment, data, parameters, metrics } = lineage;
  const found = useGet("/api/v1/jobs/{name}", named(job));
  // Another job may have taken its name. A sweep is deleted with its jobs, so one that is there vouches for both.
  const isThere = !found.error && found.data?.id === job_id;
  const isDeleted = isMissing(found.error) || (found.isSuccess && !isThere);
  const link = (area: string, name: string) => (isThere ? <TextLink to={to(area, name)}>{name}</TextLink> : name);
  return (
    <>
      <Section title="Lineage" panel>
        <Details
          items={{
            Job: (
              <>
                {link("jobs", job)}
                {isDeleted && (
                  <Text span c="dimmed">
                    , since deleted
                  </Text>
                )}
              </>
            ),
            Sweep: sweep && link("sweeps", sweep),
            Code: code && mono(code),
            Data: data.length > 0 && data.map(mono),
            Environment: environment,
            Image: image,
          }}
        />
        <CodeBlock code={formatCommand(command)} wrap />
      </Section>
      {Object.keys({ ...parameters, ...metrics }).length > 0 && (
        <SimpleGrid cols={{ base: 1, lg: 2 }}>
          <Values title="Parameters" values={parameters} />
          <Values title="Metrics" values={metrics} />
        </SimpleGrid>
      )}
    </>
  );
}
