import { TextInput } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus, Search } from "lucide-react";
import { useState } from "react";
import { Route, Routes, useNavigate } from "react-router";

import { type Column, DialogButton, Empty, Money, NotFound, PagedTable, PageHeader, Time } from "@/kit";

import { PlanLink, TenantLink } from "../common/links";
import { CreateTenant } from "./CreateTenant";
import { Standing } from "./Standing";
import { TenantPage } from "./TenantPage";

const columns: Column<Schemas["Tenant"]>[] = [
  { header: "Name", cell: ({ name }) => <TenantLink name={name} /> },
  { header: "Standing", cell: (tenant) => <Standing tenant={tenant} /> },
  { header: "Plan", cell: ({ plan }) => <PlanLink name={plan} /> },
  { header: "This month", cell: ({ account }) => <Money amount={account.spent} />, align: "right" },
  { header: "Balance", cell: ({ balance }) => <Money amount={balance} />, align: "right" },
  { header: "Owed", cell: ({ account }) => <Money amount={account.owed} />, align: "right" },
  { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

/** The API has no search, and paging through thousands is no way to find one. */
function GoToTenant() {
  const navigate = useNavigate();
  const [name, setName] = useState("");
  return (
    <form
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        void navigate(`/operator/tenants/${encodeURIComponent(name.trim())}`);
      }}
    >
      <TextInput
        aria-label="Go to a tenant"
        placeholder="Go to an exact name"
        leftSection={<Search size={14} />}
        autoCapitalize="none"
        w={195}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
    </form>
  );
}

function TenantList() {
  return (
    <>
      <PageHeader
        title="Tenants"
        description="Each has its own models, workloads, keys and bill."
        actions={
          <>
            <GoToTenant />
            <DialogButton
              variant="filled"
              leftSection={<Plus size={16} />}
              dialog={(close) => <CreateTenant onClose={close} />}
            >
              Create tenant
            </DialogButton>
          </>
        }
      />
      <PagedTable
        label="Tenants"
        path="/api/v1/operator/tenants"
        columns={columns}
        rowKey={({ name }) => name}
        empty={<Empty title="No tenants yet">Create one for each customer or team.</Empty>}
      />
    </>
  );
}

export default function Tenants() {
  return (
    <Routes>
      <Route index element={<TenantList />} />
      <Route path=":name" element={<TenantPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
