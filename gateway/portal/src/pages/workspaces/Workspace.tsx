import { useCan } from "@/kit";

import { Log } from "../workloads/log/Log";
import { PowerButtons } from "../workloads/PowerButtons";
import { SshHint } from "../workloads/SshHint";
import { WorkloadDetails } from "../workloads/WorkloadDetails";
import { WorkloadPage } from "../workloads/WorkloadPage";
import { OpenJupyter } from "./OpenJupyter";

export function Workspace() {
  const can = useCan();
  return (
    <WorkloadPage
      area="workspaces"
      label="Workspaces"
      actions={(workspace) => (
        <>
          <OpenJupyter workspace={workspace} />
          <PowerButtons area="workspaces" workload={workspace} size="sm" />
        </>
      )}
    >
      {(workspace) => (
        <>
          <WorkloadDetails workload={workspace} />
          {can("run") && workspace.state === "running" && (
            <SshHint
              command="workspaces"
              name={workspace.name}
              description="It goes through the gateway, so you need no SSH key. A service runs if the workspace has its program."
            />
          )}
          <Log key={`${workspace.id} ${workspace.attempts}`} kind="workspace" name={workspace.name} />
        </>
      )}
    </WorkloadPage>
  );
}
