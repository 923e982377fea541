import type { Schemas } from "anser";

import { type Column, ConfirmButton, PagedTable, Section, StatusBadge, Time, useClient } from "@/kit";

import { describeDevice } from "./device";

const columns: Column<Schemas["SignIn"]>[] = [
  { header: "Device", cell: (signIn) => <span title={signIn.device}>{describeDevice(signIn)}</span> },
  { header: "From", cell: ({ address }) => <span className="mono">{address}</span> },
  { header: "Signed in", cell: ({ created_at }) => <Time value={created_at} /> },
  { header: "Expires", cell: ({ expires_at }) => <Time value={expires_at} />, secondary: true },
];

export function SignIns() {
  const { api } = useClient();
  const revoke = (id: string) => api.DELETE("/api/v1/user/sign-ins/{id}", { params: { path: { id } } });
  return (
    <Section title="Sign-ins" description="Browsers and terminals that act as you. Revoke any that you do not know.">
      <PagedTable
        label="Sign-ins"
        path="/api/v1/user/sign-ins"
        columns={columns}
        rowKey={({ id }) => id}
        actions={(signIn) =>
          signIn.current ? (
            <StatusBadge status="this browser" tone="good" />
          ) : (
            <ConfirmButton title="Revoke this sign-in?" confirm="Revoke" onConfirm={() => revoke(signIn.id)}>
              {describeDevice(signIn)} is signed out at once, and the tokens that it made stop working.
            </ConfirmButton>
          )
        }
      />
    </Section>
  );
}
