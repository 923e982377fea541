import { Empty, PagedTable, PageHeader } from "@/kit";

import { columns } from "../../audit/columns";
import { TenantLink } from "../common/links";

const withTenant: typeof columns = [
  ...columns,
  { header: "Tenant", cell: ({ tenant }) => tenant && <TenantLink name={tenant} /> },
];

export default function Audit() {
  return (
    <>
      <PageHeader title="Audit log" description="Every change by a tenant, a user or an operator, newest first." />
      <PagedTable
        label="Events"
        path="/api/v1/operator/audit"
        columns={withTenant}
        rowKey={(_, index) => index}
        empty={<Empty title="Nothing has been changed yet" />}
      />
    </>
  );
}
