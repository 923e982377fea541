import { Button, Group, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useParams } from "react-router";

import {
  type Column,
  CopyButton,
  DataTable,
  Details,
  formatBytes,
  PageHeader,
  QueryState,
  Section,
  Time,
  useCan,
  useGet,
  useTenant,
  useUrlState,
} from "@/kit";

import { DeployDialog } from "../endpoints/DeployDialog";
import { ENGINES, isServer } from "../endpoints/engines";
import { DeleteVersion } from "./DeleteVersion";
import { Lineage } from "./Lineage";
import { ProgramDetails } from "./program/ProgramDetails";
import { ServedBy } from "./ServedBy";
import { SignatureTable } from "./SignatureTable";

const fileColumns: Column<Schemas["ModelFile"]>[] = [
  { header: "Path", cell: ({ path }) => <span className="mono">{path}</span> },
  { header: "Size", cell: ({ size_bytes }) => formatBytes(size_bytes), align: "right" },
  {
    header: "SHA-256",
    cell: ({ sha256 }) => (
      <Group gap={4} wrap="nowrap">
        <span className="mono">{sha256.slice(0, 16)}…</span>
        <CopyButton text={sha256} label="Copy the SHA-256" />
      </Group>
    ),
  },
];

export function VersionPage() {
  const { name = "", version: given = "" } = useParams();
  const version = Number(given);
  const { to } = useTenant();
  const canDeploy = useCan()("deploy");
  const [dialog, setDialog] = useUrlState("dialog");
  const query = useGet("/api/v1/models/{name}/versions/{version}", { params: { path: { name, version } } });
  const canAct = canDeploy && query.data !== undefined;
  return (
    <>
      <PageHeader
        title={`${name}, version ${given}`}
        back={{ to: to("models", name), label: name }}
        actions={
          canAct && (
            <>
              <DeleteVersion model={name} version={version} size="sm" />
              <Button onClick={() => setDialog("deploy")}>Deploy</Button>
            </>
          )
        }
      />
      <QueryState query={query}>
        {({ main_file, size_bytes, created_at, signature, files, lineage, engine, program }) => (
          <>
            <div className="panel">
              <Details
                items={{
                  "Served by": <ServedBy model={name} version={version} />,
                  Engine: ENGINES[engine],
                  "Main file": main_file !== "" && <span className="mono">{main_file}</span>,
                  Size: formatBytes(size_bytes),
                  [lineage ? "Created" : "Uploaded"]: <Time value={created_at} absolute />,
                }}
              />
            </div>
            {lineage && <Lineage lineage={lineage} />}
            {program && <ProgramDetails program={program} />}
            {!isServer(engine) && (
              <Section title="Signature">
                {signature ? (
                  <SignatureTable signature={signature} />
                ) : (
                  <Text c="dimmed">Its inputs and outputs are read when it is first deployed.</Text>
                )}
              </Section>
            )}
            {files.length > 0 && (
              <Section title="Files">
                <DataTable
                  label="Files"
                  rows={files}
                  columns={fileColumns}
                  rowKey={({ path }) => path}
                  search={files.length > 10 ? ({ path }) => path : undefined}
                />
              </Section>
            )}
          </>
        )}
      </QueryState>
      {canAct && dialog === "deploy" && <DeployDialog model={name} version={version} onClose={() => setDialog("")} />}
    </>
  );
}
