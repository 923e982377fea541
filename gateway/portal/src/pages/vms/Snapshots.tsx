import { Button, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { useState } from "react";

import {
  type Column,
  ConfirmButton,
  Empty,
  formatBytes,
  FormDialog,
  NameField,
  Notice,
  PagedTable,
  Price,
  Section,
  Time,
  useCan,
  useClient,
  useForm,
} from "@/kit";

import { hasEnded, named, type Workload } from "../workloads/workload";

const columns: Column<Schemas["Snapshot"]>[] = [
  { header: "Name", cell: ({ name }) => name },
  { header: "Billed size", cell: ({ size_bytes }) => formatBytes(size_bytes), align: "right" },
  { header: "Taken", cell: ({ created_at }) => <Time value={created_at} absolute /> },
];

function TakeSnapshot({ vm, onClose }: { vm: Workload; onClose: () => void }) {
  const { api } = useClient();
  const form = useForm({
    initial: { name: "" },
    submit: (body) => api.POST("/api/v1/vms/{name}/snapshots", { ...named(vm.name), body }),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Take a snapshot of ${vm.name}`} submit="Take snapshot" onClose={onClose}>
      <NameField form={form} name="name" label="Name" placeholder="before-upgrade" autoFocus />
      {!hasEnded(vm) && <Text>The VM is paused for the copy, which holds what a loss of power would have left.</Text>}
      <Price diskBytes={vm.vm?.disk_bytes} />
    </FormDialog>
  );
}

export function Snapshots({ vm }: { vm: Workload }) {
  const { api } = useClient();
  const mayRun = useCan()("run");
  const [taking, setTaking] = useState(false);
  const [restored, setRestored] = useState<string>();
  function actions({ name: snapshot }: Schemas["Snapshot"]) {
    const params = { path: { name: vm.name, snapshot } };
    async function restore() {
      await api.POST("/api/v1/vms/{name}/snapshots/{snapshot}/restore", { params });
      setRestored(snapshot);
    }
    return (
      <>
        {hasEnded(vm) && (
          <ConfirmButton title={`Restore ${snapshot}?`} confirm="Restore" typeToConfirm={vm.name} onConfirm={restore}>
            All that was written to the disk of {vm.name} since this snapshot is lost.
          </ConfirmButton>
        )}
        <ConfirmButton
          title={`Delete ${snapshot}?`}
          confirm="Delete"
          onConfirm={() => api.DELETE("/api/v1/vms/{name}/snapshots/{snapshot}", { params })}
        >
          The VM&apos;s own disk stays as it is. This cannot be undone.
        </ConfirmButton>
      </>
    );
  }
  return (
    <Section
      title="Snapshots"
      description="Copies of its disk. They are on its host, so they are no backup. To restore one, stop the VM."
      actions={
        mayRun && (
          <Button variant="default" leftSection={<Plus size={16} />} onClick={() => setTaking(true)}>
            Take snapshot
          </Button>
        )
      }
    >
      {restored && hasEnded(vm) && <Notice tone="good">Its disk was restored from {restored}.</Notice>}
      <PagedTable
        label="Snapshots"
        path="/api/v1/vms/{name}/snapshots"
        {...named(vm.name)}
        columns={columns}
        rowKey={({ name }) => name}
        actions={mayRun && actions}
        empty={<Empty title="No snapshots yet" />}
      />
      {taking && <TakeSnapshot vm={vm} onClose={() => setTaking(false)} />}
    </Section>
  );
}
