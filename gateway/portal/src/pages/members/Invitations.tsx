import type { Schemas } from "anser";

import { Actor, type Column, ConfirmButton, Empty, formatWord, PagedTable, Section, Time, useClient } from "@/kit";

const columns: Column<Schemas["Invitation"]>[] = [
  { header: "Email", cell: ({ email }) => email },
  { header: "Role", cell: ({ role }) => role && formatWord(role) },
  { header: "Invited by", cell: ({ invited_by }) => <Actor label={invited_by} />, secondary: true },
  { header: "Expires", cell: ({ expires_at }) => <Time value={expires_at} /> },
];

export function Invitations() {
  const { api } = useClient();
  const withdraw = (id: string) => api.DELETE("/api/v1/invitations/{id}", { params: { path: { id } } });
  return (
    <Section title="Invitations" description="To replace a lost link, invite the same address again.">
      <PagedTable
        label="Invitations"
        path="/api/v1/invitations"
        columns={columns}
        rowKey={({ id }) => id}
        empty={<Empty title="No open invitations" />}
        actions={({ id, email }) => (
          <ConfirmButton
            title={`Withdraw the invitation for ${email}?`}
            confirm="Withdraw"
            onConfirm={() => withdraw(id)}
          >
            Its link stops working at once.
          </ConfirmButton>
        )}
      />
    </Section>
  );
}
