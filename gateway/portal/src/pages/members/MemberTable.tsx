import { Button, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import { type Column, ConfirmButton, formatWord, PagedTable, Time, useClient, useUser } from "@/kit";

import { ChangeRole } from "./ChangeRole";

export function MemberTable() {
  const { api } = useClient();
  const own = useUser().email;
  const [changing, setChanging] = useState<Schemas["Member"]>();
  const remove = (email: string) => api.DELETE("/api/v1/members/{email}", { params: { path: { email } } });
  const columns: Column<Schemas["Member"]>[] = [
    {
      header: "Email",
      cell: ({ email }) => (
        <>
          {email}
          {email === own && (
            <Text span c="dimmed">
              {" (you)"}
            </Text>
          )}
        </>
      ),
    },
    { header: "Name", cell: ({ name }) => name },
    { header: "Role", cell: ({ role }) => formatWord(role) },
    { header: "Joined", cell: ({ joined_at }) => <Time value={joined_at} />, secondary: true },
  ];
  return (
    <>
      <PagedTable
        label="Members"
        path="/api/v1/members"
        columns={columns}
        rowKey={({ email }) => email}
        actions={(member) => (
          <>
            {member.email !== own && (
              <ConfirmButton title={`Remove ${member.email}?`} confirm="Remove" onConfirm={() => remove(member.email)}>
                They lose access at once, and invitations that they sent stop working. API keys that they made keep
                working, so revoke any that they should not have.
              </ConfirmButton>
            )}
            <Button variant="default" size="compact-sm" onClick={() => setChanging(member)}>
              Change role
            </Button>
          </>
        )}
      />
      {changing && <ChangeRole member={changing} onClose={() => setChanging(undefined)} />}
    </>
  );
}
