import type { Schemas } from "anser";

import {
  type Column,
  ConfirmButton,
  DataTable,
  DialogButton,
  Empty,
  formatWord,
  Section,
  TextLink,
  useClient,
  useSession,
  useUser,
} from "@/kit";

import { ExportData } from "./ExportData";

const columns: Column<Schemas["UserTenant"]>[] = [
  { header: "Name", cell: ({ name }) => <TextLink to={`/t/${name}`}>{name}</TextLink> },
  { header: "Role", cell: ({ role }) => formatWord(role) },
];

export function Tenants() {
  const { api } = useClient();
  const session = useSession();
  const leave = (name: string) =>
    api.DELETE("/api/v1/user/tenants/{name}", { params: { path: { name } } }).then(session.refresh);
  return (
    <Section title="Tenants">
      <DataTable
        label="Tenants"
        rows={useUser().tenants}
        columns={columns}
        rowKey={({ name }) => name}
        empty={
          <Empty title="You are in no tenant">
            <TextLink to="/welcome">Get one</TextLink> to deploy models and run jobs.
          </Empty>
        }
        actions={({ name, role }) => (
          <>
            {role === "owner" && (
              <DialogButton size="compact-sm" dialog={(close) => <ExportData tenant={name} onClose={close} />}>
                Export all data
              </DialogButton>
            )}
            <ConfirmButton title={`Leave ${name}?`} confirm="Leave" onConfirm={() => leave(name)}>
              You lose access at once, and need an invitation to come back. The keys that you made there keep working.
            </ConfirmButton>
          </>
        )}
      />
    </Section>
  );
}
