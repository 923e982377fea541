import type { Schemas } from "anser";
import { useState } from "react";

import {
  Actor,
  type Column,
  ConfirmButton,
  EmailField,
  Empty,
  FormDialog,
  formatWord,
  PagedTable,
  Time,
  useClient,
  useForm,
} from "@/kit";

import { InvitationLink } from "../common/invitations";
import { TenantLink } from "../common/links";

export function InviteOperator({ onClose }: { onClose: () => void }) {
  const { api } = useClient();
  const [invitation, setInvitation] = useState<Schemas["CreatedInvitation"]>();
  const form = useForm({
    initial: { email: "" },
    submit: async (body) => (await api.POST("/api/v1/operator/invitations", { body })).data,
    onDone: setInvitation,
  });
  if (invitation) return <InvitationLink invitation={invitation} onClose={onClose} />;
  return (
    <FormDialog form={form} title="Invite an operator" submit="Invite" onClose={onClose}>
      <EmailField
        form={form}
        name="email"
        label="Email"
        description="An operator can do all that you can, such as move money and enter any tenant."

        autoFocus
      />
    </FormDialog>
  );
}

const columns: Column<Schemas["Invitation"]>[] = [
  { header: "Email", cell: ({ email }) => email },
  { header: "Role", cell: ({ role }) => formatWord(role ?? "operator") },
  { header: "Tenant", cell: ({ tenant }) => tenant && <TenantLink name={tenant} /> },
  { header: "Invited by", cell: ({ invited_by }) => <Actor label={invited_by} />, secondary: true },
  { header: "Expires", cell: ({ expires_at }) => <Time value={expires_at} /> },
];

export function Invitations() {
  const { api } = useClient();
  return (
    <PagedTable
      label="Invitations"
      path="/api/v1/operator/invitations"
      columns={columns}
      rowKey={({ id }) => id}
      empty={<Empty title="No invitation is open" />}
      actions={({ id, email }) => (
        <ConfirmButton
          title={`Withdraw the invitation of ${email}?`}
          confirm="Withdraw"
          onConfirm={() => api.DELETE("/api/v1/operator/invitations/{id}", { params: { path: { id } } })}
        >
          Its link stops working at once.
        </ConfirmButton>
      )}
    />
  );
}
