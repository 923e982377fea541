import { Button, Checkbox, Stack } from "@mantine/core";
import { lazy, Suspense, useState } from "react";

import { ConfirmDialog, Empty, Loading, PageTabs, useCan, useClient } from "@/kit";

import { Log } from "../workloads/log/Log";
import { PowerButtons } from "../workloads/PowerButtons";
import { SshHint } from "../workloads/SshHint";
import { named, type Workload } from "../workloads/workload";
import { WorkloadDetails } from "../workloads/WorkloadDetails";
import { WorkloadPage } from "../workloads/WorkloadPage";
import { Snapshots } from "./Snapshots";

// xterm is larger than all the rest of these pages.
const Console = lazy(() => import("./console/Console"));

function RebootDialog({ name, onClose }: { name: string; onClose: () => void }) {
  const { api } = useClient();
  const [hard, setHard] = useState(false);
  return (
    <ConfirmDialog
      title={`Reboot ${name}?`}
      confirm="Reboot"
      onConfirm={() => api.POST("/api/v1/vms/{name}/reboot", { ...named(name), body: { hard } })}
      onClose={onClose}
    >
      <Stack>
        It keeps its GPUs, and its bill runs on.
        <Checkbox
          label="Reset it without asking its system"
          description="What it has not yet written to its disk is lost."
          checked={hard}
          onChange={(event) => setHard(event.target.checked)}
        />
      </Stack>
    </ConfirmDialog>
  );
}

function Actions({ vm }: { vm: Workload }) {
  const [rebooting, setRebooting] = useState(false);
  return (
    <>
      {vm.state === "running" && (
        <Button variant="default" onClick={() => setRebooting(true)}>
          Reboot
        </Button>
      )}
      <PowerButtons area="vms" workload={vm} size="sm" />
      {rebooting && <RebootDialog name={vm.name} onClose={() => setRebooting(false)} />}
    </>
  );
}

function Tabs({ vm }: { vm: Workload }) {
  const mayRun = useCan()("run");
  const isRunning = vm.state === "running";
  const run = `${vm.id} ${vm.attempts}`;
  const overview = (
    <>
      <WorkloadDetails workload={vm} />
      {mayRun && isRunning && (
        <SshHint
          command="vm"
          name={vm.name}
          description="It goes through the gateway, with an SSH key that the VM was given."
        />
      )}
    </>
  );
  const serialConsole = isRunning ? (
    <Suspense fallback={<Loading />}>
      <Console key={run} name={vm.name} />
    </Suspense>
  ) : (
    <Empty title="It is not running">The console opens when it runs. The boot log has what it has printed.</Empty>
  );
  return (
    <PageTabs
      tabs={[
        { id: "overview", label: "Overview", content: overview },
        mayRun && { id: "console", label: "Console", content: serialConsole },
        { id: "log", label: "Boot log", content: <Log key={run} kind="vm" name={vm.name} title="Boot log" /> },
        { id: "snapshots", label: "Snapshots", content: <Snapshots vm={vm} /> },
      ]}
    />
  );
}

export function Vm() {
  return (
    <WorkloadPage area="vms" label="Virtual machines" actions={(vm) => <Actions vm={vm} />}>
      {(vm) => <Tabs vm={vm} />}
    </WorkloadPage>
  );
}
