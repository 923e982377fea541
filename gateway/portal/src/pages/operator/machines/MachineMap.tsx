import "./map.css";

import { Button, Group, Progress, Stack, Text, TextInput, Title } from "@mantine/core";
import type { Schemas } from "anser";
import { Search } from "lucide-react";
import { useState } from "react";

import { Empty, formatBytes, formatNumber, Section, seriesColor, StatusBadge } from "@/kit";

import { capacityOf, heldOf } from "../common/capacity";
import { TenantLink } from "../common/links";
import { formatUse } from "../common/Utilisation";
import { ISOLATIONS, KINDS } from "../common/words";

type Machine = Schemas["Machine"];

const MACHINES_AT_A_TIME = 20;

/** From its name, so that a tenant keeps its colour while others come and go. */
const colorOf = (tenant: string) => seriesColor([...tenant].reduce((sum, letter) => sum + letter.charCodeAt(0), 0));
const percent = (share: number) => `${formatNumber(share * 100, 1)}%`;

function Gpu({ gpu, machine }: { gpu: Schemas["MachineGpu"]; machine: string }) {
  const held = heldOf(gpu);
  return (
    <div className="gpu" role="group" aria-label={`GPU ${gpu.id} of ${machine}`} data-free={held === 0 || undefined}>
      <Group justify="space-between" wrap="nowrap" gap="xs">
        <Text fw={600}>{gpu.gpu_type}</Text>
        <Text c="dimmed">{held === 0 ? "Free" : percent(held)}</Text>
      </Group>
      <Text size="xs" c="dimmed" truncate="start" title={gpu.id}>
        <bdi>{gpu.id}</bdi>
      </Text>
      <Progress.Root my={8} aria-hidden>
        {gpu.holders.map(({ tenant, share }, index) => (
          <Progress.Section key={index} value={share * 100} color={colorOf(tenant)} withAria={false} />
        ))}
      </Progress.Root>
      {gpu.holders.map(({ tenant, kind, name, share }, index) => (
        <div key={index} className="gpu-holder">
          <span className="swatch" style={{ background: colorOf(tenant) }} />
          <div>
            <TenantLink name={tenant} />
            <Text size="xs" c="dimmed">
              {kind ? `${KINDS[kind]} ${name}` : "Endpoint"}
              {share < 1 && `, ${percent(share)}`}
            </Text>
          </div>
        </div>
      ))}
    </div>
  );
}

function MachineCard({ machine }: { machine: Machine }) {
  const { cores, memory } = capacityOf([machine]);
  return (
    <Stack className="panel" gap="sm">
      <Group justify="space-between" gap={4}>
        <Group gap="xs">
          <Title order={3}>{machine.name}</Title>
          {!machine.open && <StatusBadge status="takes nothing new" tone="warning" />}
        </Group>
        <Text c="dimmed">
          {ISOLATIONS[machine.isolation]} · {formatUse(cores)} cores · {formatUse(memory, formatBytes)}
        </Text>
      </Group>
      {machine.gpus.length > 0 && (
        <div className="gpus">
          {machine.gpus.map((gpu) => (
            <Gpu key={gpu.id} gpu={gpu} machine={machine.name} />
          ))}
        </div>
      )}
    </Stack>
  );
}

function wordsOf({ name, gpus }: Machine): string {
  const ofGpus = gpus.flatMap(({ gpu_type, holders }) => [gpu_type, ...holders.flatMap((it) => [it.tenant, it.name])]);
  return [name, ...ofGpus].join(" ").toLowerCase();
}

export function MachineMap({ machines }: { machines: Machine[] }) {
  const [search, setSearch] = useState("");
  const [shown, setShown] = useState(MACHINES_AT_A_TIME);
  const found = machines.filter((machine) => wordsOf(machine).includes(search.trim().toLowerCase()));
  const searchField = (
    <TextInput
      type="search"
      aria-label="Search the machines"
      placeholder="Machine, GPU type or tenant"
      leftSection={<Search size={14} />}
      w={260}
      value={search}
      onChange={(event) => setSearch(event.target.value)}
    />
  );
  return (
    <Section title="Who holds which GPU" actions={searchField}>
      {found.length === 0 && <Empty title="Nothing matches" />}
      {found.slice(0, shown).map((machine) => (
        <MachineCard key={`${machine.isolation} ${machine.name}`} machine={machine} />
      ))}
      {found.length > shown && (
        <Button variant="default" onClick={() => setShown(shown + MACHINES_AT_A_TIME)}>
          Show more of the {formatNumber(found.length)} machines
        </Button>
      )}
    </Section>
  );
}
