import type { Schemas } from "anser";
import { useState } from "react";

import {
  type Column,
  DialogButton,
  EmailField,
  Empty,
  formatWord,
  FormDialog,
  NameField,
  PagedTable,
  ROLE_OPTIONS,
  ROLES,
  SecretDialog,
  Section,
  SelectField,
  TextLink,
  Time,
  useClient,
  useForm,
} from "@/kit";

import { InvitationLink } from "../common/invitations";

interface DialogProps {
  tenant: string;
  onClose: () => void;
}

function InviteMember({ tenant, onClose }: DialogProps) {
  const { api } = useClient();
  const [invitation, setInvitation] = useState<Schemas["CreatedInvitation"]>();
  const params = { path: { name: tenant } };
  const form = useForm({
    initial: { email: "", role: "owner" as Schemas["Role"] },
    submit: async (body) => (await api.POST("/api/v1/operator/tenants/{name}/invitations", { params, body })).data,
    onDone: setInvitation,
  });
  if (invitation) return <InvitationLink invitation={invitation} onClose={onClose} />;
  return (
    <FormDialog form={form} title={`Invite someone to ${tenant}`} submit="Invite" onClose={onClose}>
      <EmailField form={form} name="email" label="Email" autoFocus />
      <SelectField
        form={form}
        name="role"
        label="Role"
        description={`Can ${ROLES[form.values.role].can}.`}
        options={ROLE_OPTIONS}
      />
    </FormDialog>
  );
}

function IssueKey({ tenant, onClose }: DialogProps) {
  const { api } = useClient();
  const [key, setKey] = useState<Schemas["CreatedKey"]>();
  const params = { path: { name: tenant } };
  const form = useForm({
    initial: { name: "rescue" },
    submit: async ({ name }) =>
      (await api.POST("/api/v1/operator/tenants/{name}/keys", { params, body: { name, role: "owner" } })).data,
    onDone: setKey,
  });
  if (key) return <SecretDialog title={`The key ${key.name} of ${tenant}`} secret={key.api_key} onClose={onClose} />;
  return (
    <FormDialog form={form} title={`Issue an owner's key for ${tenant}`} submit="Issue key" onClose={onClose}>
      <NameField
        form={form}
        name="name"
        label="Name"
        description="For a tenant that has lost its own. Its other keys go on working."
        autoFocus
      />
    </FormDialog>
  );
}

const columns: Column<Schemas["Member"]>[] = [
  { header: "Email", cell: ({ email }) => email },
  { header: "Name", cell: ({ name }) => name },
  { header: "Role", cell: ({ role }) => formatWord(role) },
  { header: "Joined", cell: ({ joined_at }) => <Time value={joined_at} />, secondary: true },
];

export function Members({ tenant }: { tenant: string }) {
  return (
    <Section
      title="Members"
      description={
        <>
          Those who have not yet accepted are among the{" "}
          <TextLink to="/operator/users?tab=invitations">open invitations</TextLink>.
        </>
      }
      actions={
        <>
          <DialogButton dialog={(close) => <IssueKey tenant={tenant} onClose={close} />}>Issue key</DialogButton>
          <DialogButton dialog={(close) => <InviteMember tenant={tenant} onClose={close} />}>
            Invite member
          </DialogButton>
        </>
      }
    >
      <PagedTable
        label="Members"
        path="/api/v1/operator/tenants/{name}/members"
        params={{ path: { name: tenant } }}
        columns={columns}
        rowKey={({ email }) => email}
        empty={<Empty title="No members yet">Invite an owner, who can then invite the others.</Empty>}
      />
    </Section>
  );
}
