import { Text } from "@mantine/core";
import { Route, Routes } from "react-router";

import { type Column, Empty, formatDuration, NotFound, PageHeader } from "@/kit";

import { NEW, type Workload } from "../workloads/workload";
import { NewButton, WorkloadList } from "../workloads/WorkloadList";
import { formatCommand } from "./command";
import { COMPARE, CompareButton, Pick, usePicked } from "./compare/picking";
import { Comparison } from "./compare/Comparison";
import { Job } from "./Job";
import { SubmitJob } from "./SubmitJob";

const columns: Column<Workload>[] = [
  {
    header: "Command",
    cell: ({ command }) => (
      <Text ff="monospace" size="xs" lineClamp={1} maw={260}>
        {formatCommand(command).slice(0, 200)}
      </Text>
    ),
    secondary: true,
  },
  { header: "Billed time", cell: ({ billed_seconds }) => formatDuration(billed_seconds), align: "right" },
];

function JobList() {
  const picked = usePicked();
  return (
    <>
      <PageHeader
        title="Jobs"
        description="A job runs a command to its end, and is billed by the second."
        actions={
          <>
            <CompareButton picked={picked} />
            <NewButton area="jobs">Run a job</NewButton>
          </>
        }
      />
      <WorkloadList
        area="jobs"
        label="Jobs"
        columns={columns}
        around={(name, link) => (
          <Pick picked={picked} job={name}>
            {link}
          </Pick>
        )}
        empty={
          <Empty title="No jobs yet">
            Run a command here, or a project&apos;s folder with <code>anser run -- python train.py</code>.
          </Empty>
        }
      />
    </>
  );
}

export default function Jobs() {
  return (
    <Routes>
      <Route index element={<JobList />} />
      <Route path={NEW} element={<SubmitJob />} />
      <Route path={COMPARE} element={<Comparison />} />
      <Route path=":name" element={<Job />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
