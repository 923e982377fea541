import { Empty, PagedTable, PageHeader } from "@/kit";

import { columns } from "./columns";

export default function Audit() {
  return (
    <>
      <PageHeader
        title="Audit log"
        description="Every change to this tenant, newest first. Inference, searches and writes of vectors are not logged."
      />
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
