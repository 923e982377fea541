import { Group, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import {
  type Column,
  ConfirmButton,
  formatTime,
  PagedTable,
  SecretDialog,
  StatusBadge,
  Time,
  useClient,
  useUser,
} from "@/kit";

import { TenantLink } from "../common/links";

type User = Schemas["User"];

const TENANTS_SHOWN = 3;

function Person({ email, name, operator }: User) {
  return (
    <>
      <Group gap="2px 8px">
        {email}
        {operator && <StatusBadge status="operator" tone="busy" />}
      </Group>
      <Text size="xs" c="dimmed">
        {name}
      </Text>
    </>
  );
}

function Memberships({ tenants }: User) {
  return (
    <>
      {tenants.slice(0, TENANTS_SHOWN).map(({ name, role }) => (
        <div key={name}>
          <TenantLink name={name} />{" "}
          <Text span size="xs" c="dimmed">
            {role}
          </Text>
        </div>
      ))}
      {tenants.length > TENANTS_SHOWN && `and ${tenants.length - TENANTS_SHOWN} more`}
    </>
  );
}

const waysIn = ({ has_password, single_sign_on }: User) =>
  [has_password && "Password", single_sign_on && "Single sign-on"].filter(Boolean).join(", ") || "A link";

const columns: Column<User>[] = [
  { header: "User", cell: (user) => <Person {...user} /> },
  { header: "Tenants", cell: (user) => <Memberships {...user} /> },
  { header: "Signs in by", cell: waysIn, secondary: true },
  { header: "Joined", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

export function UserList() {
  const { api } = useClient();
  const me = useUser();
  const [reset, setReset] = useState<Schemas["Link"] & { email: string }>();

  function actions({ email, operator }: User) {
    // So that nobody locks themselves out.
    if (email === me.email) return <Text c="dimmed">You</Text>;
    const params = { path: { email } };
    async function makeLink() {
      setReset({ email, ...(await api.POST("/api/v1/operator/users/{email}/password-reset", { params })).data });
    }
    return (
      <>
        {operator && (
          <ConfirmButton
            title={`Dismiss ${email} as an operator?`}
            confirm="Dismiss"
            onConfirm={() => api.DELETE("/api/v1/operator/users/{email}/operator", { params })}
          >
            They keep their account and their tenants. The invitations that they made as an operator are withdrawn.
          </ConfirmButton>
        )}
        <ConfirmButton
          label="Reset password"
          title={`Reset the password of ${email}?`}
          confirm="Make link"
          danger={false}
          onConfirm={makeLink}
        >
          Their password and sign-ins end now. You get a link to hand over, and whoever opens it chooses a new password.
        </ConfirmButton>
        <ConfirmButton
          title={`Delete ${email}?`}
          confirm="Delete"
          typeToConfirm={email}
          onConfirm={() => api.DELETE("/api/v1/operator/users/{email}", { params })}
        >
          They are signed out and leave all their tenants. The tenants stay, with their keys. This cannot be undone.
        </ConfirmButton>
      </>
    );
  }

  return (
    <>
      <PagedTable
        label="Users"
        path="/api/v1/operator/users"
        columns={columns}
        rowKey={({ email }) => email}
        actions={actions}
      />
      {reset && (
        <SecretDialog
          title={`Password reset for ${reset.email}`}
          secret={reset.url}
          onClose={() => setReset(undefined)}
        >
          Give it only to them. It works once, until {formatTime(reset.expires_at)}.
        </SecretDialog>
      )}
    </>
  );
}
