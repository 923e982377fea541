import { Route, Routes } from "react-router";

import { type Column, Empty, NotFound, PageHeader } from "@/kit";

import { PowerButtons } from "../workloads/PowerButtons";
import { NEW, type Workload } from "../workloads/workload";
import { NewButton, WorkloadList } from "../workloads/WorkloadList";
import { CreateVm } from "./CreateVm";
import { Vm } from "./Vm";

const columns: Column<Workload>[] = [
  { header: "Image", cell: ({ setup }) => setup.image },
  { header: "Private address", cell: ({ vm }) => vm?.address ?? "—", secondary: true },
];

function VmList() {
  return (
    <>
      <PageHeader
        title="Virtual machines"
        description="Each has its own kernel and disk, and whole GPUs."
        actions={<NewButton area="vms">Create VM</NewButton>}
      />
      <WorkloadList
        area="vms"
        label="Virtual machines"
        columns={columns}
        actions={(vm) => <PowerButtons area="vms" workload={vm} />}
        empty={
          <Empty title="No virtual machines yet">
            One boots from an image of the operator&apos;s, and lets in your SSH keys.
          </Empty>
        }
      />
    </>
  );
}

export default function Vms() {
  return (
    <Routes>
      <Route index element={<VmList />} />
      <Route path={NEW} element={<CreateVm />} />
      <Route path=":name" element={<Vm />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
