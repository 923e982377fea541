import { type ButtonProps, Stack } from "@mantine/core";
import { useNavigate } from "react-router";

import { ConfirmButton, Price, useClient, useTenant } from "@/kit";

import { canBeStopped, hasEnded, named, type Workload } from "./workload";

const CONSEQUENCES = {
  workspaces: {
    stop: "Its kernels and terminals end, and its home folder is kept.",
    delete: "Its home folder and its log are discarded. Its volumes stay.",
  },
  vms: {
    stop: "It is asked to shut down, and is switched off if it does not. Its disk is kept.",
    delete: "Its disk and its snapshots are discarded. Its volumes stay.",
  },
};

interface Props {
  area: keyof typeof CONSEQUENCES;
  workload: Workload;
  size?: ButtonProps["size"];
}

/** Stop, or else start and delete. */
export function PowerButtons({ area, workload, size }: Props) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const { name, setup } = workload;
  async function remove() {
    await api.DELETE(`/api/v1/${area}/{name}` as const, named(name));
    if (location.pathname !== to(area)) await navigate(to(area));
  }
  return (
    <>
      {canBeStopped(workload) && (
        <ConfirmButton
          size={size}
          title={`Stop ${name}?`}
          confirm="Stop"
          onConfirm={() => api.POST(`/api/v1/${area}/{name}/stop` as const, named(name))}
        >
          {CONSEQUENCES[area].stop} What it runs on goes to others, so the next start may have to wait.
        </ConfirmButton>
      )}
      {hasEnded(workload) && (
        <>
          <ConfirmButton
            size={size}
            title={`Start ${name}?`}
            confirm="Start"
            danger={false}
            onConfirm={() => api.POST(`/api/v1/${area}/{name}/start` as const, named(name))}
          >
            <Stack>
              It is billed by the second while it runs.
              <Price
                cpu={setup.cpu ?? undefined}
                memoryBytes={setup.memory_bytes ?? undefined}
                gpu={setup.gpu ?? undefined}
                gpuType={setup.gpu_type}
              />
            </Stack>
          </ConfirmButton>
          <ConfirmButton size={size} title={`Delete ${name}?`} confirm="Delete" typeToConfirm={name} onConfirm={remove}>
            {CONSEQUENCES[area].delete} This cannot be undone.
          </ConfirmButton>
        </>
      )}
    </>
  );
}
