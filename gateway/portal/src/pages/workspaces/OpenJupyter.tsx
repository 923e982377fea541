import { Button, type ButtonProps, Modal } from "@mantine/core";
import { ExternalLink } from "lucide-react";

import { ErrorNotice, useAction, useClient } from "@/kit";

import { named, type Workload } from "../workloads/workload";

export function OpenJupyter({ workspace, size }: { workspace: Workload; size?: ButtonProps["size"] }) {
  const { api } = useClient();
  async function enter(tab: Window | null) {
    if (!tab) throw new Error("the browser has blocked the new tab; allow pop-ups for this site");
    // What runs in a workspace must have no hold on the portal's tab.
    tab.opener = null;
    try {
      tab.location.replace((await api.POST("/api/v1/workspaces/{name}/tickets", named(workspace.name))).data.url);
    } catch (error) {
      tab.close();
      throw error;
    }
  }
  const opening = useAction(enter, { refresh: false });
  return (
    <>
      {workspace.state === "running" && (
        // A browser opens a tab only during the click, which is before the ticket is here.
        <Button
          size={size}
          rightSection={<ExternalLink size={14} />}
          loading={opening.isPending}
          onClick={() => opening.mutate(window.open())}
        >
          Open JupyterLab
        </Button>
      )}
      {opening.error && (
        <Modal opened title="JupyterLab could not be opened" onClose={opening.reset}>
          <ErrorNotice error={opening.error} />
        </Modal>
      )}
    </>
  );
}
