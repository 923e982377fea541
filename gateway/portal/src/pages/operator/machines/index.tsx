import { type Column, DataTable, Empty, formatBytes, PageHeader, QueryState, Section, TextLink } from "@/kit";

import { capacityOf, heldOf, type Pool, poolsOf, useMachines } from "../common/capacity";
import { formatUse, Utilisation } from "../common/Utilisation";
import { ISOLATIONS } from "../common/words";
import { MachineMap } from "./MachineMap";

const openMachines = ({ machines }: Pool) => machines.filter(({ open }) => open);
const freeGpus = (pool: Pool) => openMachines(pool).flatMap(({ gpus }) => gpus.filter((gpu) => heldOf(gpu) === 0));

const columns: Column<Pool>[] = [
  { header: "Isolation", cell: ({ isolation }) => ISOLATIONS[isolation] },
  { header: "GPU type", cell: ({ gpuType }) => gpuType ?? "None" },
  {
    header: "Machines open",
    cell: (pool) => `${openMachines(pool).length} of ${pool.machines.length}`,
    align: "right",
  },
  { header: "GPUs held", cell: (pool) => pool.gpuType && formatUse(capacityOf(pool.machines).gpus), align: "right" },
  { header: "Whole GPUs free", cell: (pool) => pool.gpuType && freeGpus(pool).length, align: "right" },
  { header: "Cores held", cell: (pool) => formatUse(capacityOf(pool.machines).cores), align: "right" },
  { header: "Memory held", cell: (pool) => formatUse(capacityOf(pool.machines).memory, formatBytes), align: "right" },
];

export default function Machines() {
  const query = useMachines();
  const empty = (
    <Empty title="No machine can run workloads">
      Give the server a sandbox or a Kubernetes cluster, or add a <TextLink to="/operator/hosts">host</TextLink>.
    </Empty>
  );
  return (
    <>
      <PageHeader title="Machines" description="What is held now. Endpoints in containers count only for their GPUs." />
      <QueryState query={query} empty={empty}>
        {(machines) => (
          <>
            <Utilisation machines={machines} />
            <Section title="Pools" description="A machine with several types of GPU is in the pool of each.">
              <DataTable
                label="Pools"
                rows={poolsOf(machines)}
                rowKey={({ isolation, gpuType }) => `${isolation} ${gpuType}`}
                columns={columns}
              />
            </Section>
            <MachineMap machines={machines} />
          </>
        )}
      </QueryState>
    </>
  );
}
