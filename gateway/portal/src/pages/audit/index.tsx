import type { Schemas } from "anser";

import { Actor, type Column, Empty, PagedTable, PageHeader, Time } from "@/kit";

const columns: Column<Schemas["AuditEvent"]>[] = [
  { header: "Action", cell: ({ action }) => <span className="mono">{action}</span> },
  { header: "Subject", cell: ({ subject }) => subject },
  { header: "Detail", cell: ({ detail }) => detail },
  { header: "By", cell: ({ actor }) => <Actor label={actor} /> },
  { header: "Time", cell: ({ time }) => <Time value={time} absolute /> },
];

export default function Audit() {
  return (
    <>
      <PageHeader title="Audit log" description="Every change to this tenant, newest first. Inference is not logged." />
      <PagedTable
        label="Events"
        path="/api/v1/audit"
        columns={columns}
        rowKey={(_, index) => index}
        empty={<Empty title="Nothing has happened yet" />}
      />
    </>
  );
}
