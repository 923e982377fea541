import { Route, Routes } from "react-router";

import { Empty, Money, NotFound, PagedTable, PageHeader, StatusBadge, TextLink, Time, useTenant } from "@/kit";

import { POLL_MS } from "../workloads/workload";
import { formatGoal, formatProgress, formatScore } from "./sweep";
import { SweepPage } from "./SweepPage";

function SweepList() {
  const { to } = useTenant();
  return (
    <>
      <PageHeader
        title="Sweeps"
        description="A sweep runs one script as many jobs, in search of the options with the best score."
      />
      <PagedTable
        label="Sweeps"
        path="/api/v1/sweeps"
        poll={POLL_MS}
        rowKey={({ name }) => name}
        columns={[
          { header: "Name", cell: ({ name }) => <TextLink to={to("sweeps", name)}>{name}</TextLink> },
          { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
          { header: "Goal", cell: formatGoal },
          { header: "Best score", cell: ({ best }) => formatScore(best), align: "right" },
          { header: "Trials ended", cell: formatProgress, align: "right" },
          { header: "Spent", cell: ({ spent }) => <Money amount={spent} />, align: "right" },
          { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
        ]}
        empty={
          <Empty title="No sweeps yet">
            Start one on the command line with <code>anser sweep train.py</code>, which reads the script&apos;s options
            and proposes what to search.
          </Empty>
        }
      />
    </>
  );
}

export default function Sweeps() {
  return (
    <Routes>
      <Route index element={<SweepList />} />
      <Route path=":name" element={<SweepPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
