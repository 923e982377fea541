import { Route, Routes } from "react-router";

import { type Column, Empty, NotFound, PageHeader, PageTabs } from "@/kit";

import { PowerButtons } from "../workloads/PowerButtons";
import { NEW, type Workload } from "../workloads/workload";
import { NewButton, WorkloadList } from "../workloads/WorkloadList";
import { CreateWorkspace } from "./CreateWorkspace";
import { Environments } from "./Environments";
import { OpenJupyter } from "./OpenJupyter";
import { Workspace } from "./Workspace";

const columns: Column<Workload>[] = [
  { header: "Software", cell: ({ setup }) => setup.environment ?? setup.image ?? "Default", secondary: true },
];

function WorkspaceList() {
  const workspaces = (
    <WorkloadList
      area="workspaces"
      label="Workspaces"
      columns={columns}
      actions={(workspace) => (
        <>
          <OpenJupyter workspace={workspace} size="compact-sm" />
          <PowerButtons area="workspaces" workload={workspace} />
        </>
      )}
      empty={
        <Empty title="No workspaces yet">
          A workspace keeps its home folder, and can stop by itself when it is idle.
        </Empty>
      }
    />
  );
  return (
    <>
      <PageHeader
        title="Workspaces"
        description="Machines to work in, with JupyterLab and SSH."
        actions={<NewButton area="workspaces">Create workspace</NewButton>}
      />
      <PageTabs
        tabs={[
          { id: "workspaces", label: "Workspaces", content: workspaces },
          { id: "environments", label: "Environments", content: <Environments /> },
        ]}
      />
    </>
  );
}

export default function Workspaces() {
  return (
    <Routes>
      <Route index element={<WorkspaceList />} />
      <Route path={NEW} element={<CreateWorkspace />} />
      <Route path=":name" element={<Workspace />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
