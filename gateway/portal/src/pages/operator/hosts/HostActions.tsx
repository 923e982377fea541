import { Checkbox } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";
import { useNavigate } from "react-router";

import { ConfirmButton, ConfirmDialog, DialogButton, useClient } from "@/kit";

function RemoveHost({ name, onClose }: { name: string; onClose: () => void }) {
  const { api } = useClient();
  const navigate = useNavigate();
  const [force, setForce] = useState(false);
  async function remove() {
    await api.DELETE("/api/v1/operator/hosts/{name}", { params: { path: { name }, query: { force } } });
    await navigate("/operator/hosts");
  }
  return (
    <ConfirmDialog title={`Remove ${name}?`} confirm="Remove" typeToConfirm={name} onConfirm={remove} onClose={onClose}>
      The server forgets it, and it needs a new token to join again. This is refused while tenants have guests or disks
      on it.
      <Checkbox
        mt="md"
        label="Give up its guests and disks as lost"
        description="Tenants lose their data on it, and you must end the guests yourself."
        checked={force}
        onChange={(event) => setForce(event.target.checked)}
      />
    </ConfirmDialog>
  );
}

export function HostActions({ host: { name, scheduling } }: { host: Schemas["Host"] }) {
  const { api } = useClient();
  const change = (verb: string, to: Schemas["Scheduling"], effect: string) =>
    scheduling !== to && (
      <ConfirmButton
        size="sm"
        title={`${verb} ${name}?`}
        confirm={verb}
        danger={to === "draining"}
        onConfirm={() =>
          api.PATCH("/api/v1/operator/hosts/{name}", { params: { path: { name } }, body: { scheduling: to } })
        }
      >
        {effect}
      </ConfirmButton>
    );
  return (
    <>
      {change("Uncordon", "open", "Workloads can start on it again.")}
      {change("Cordon", "cordoned", "Nothing new starts on it. What runs goes on.")}
      {change(
        "Drain",
        "draining",
        "Nothing new starts on it, and what runs is stopped. Jobs and workers start again elsewhere. VMs wait for this host, as nothing moves a disk.",
      )}
      <DialogButton dialog={(close) => <RemoveHost name={name} onClose={close} />}>Remove</DialogButton>
    </>
  );
}
