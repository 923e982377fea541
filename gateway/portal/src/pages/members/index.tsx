import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { useState } from "react";

import { formatDate, PageHeader, SecretDialog } from "@/kit";

import { Invitations } from "./Invitations";
import { Invite } from "./Invite";
import { MemberTable } from "./MemberTable";

export default function Members() {
  const [inviting, setInviting] = useState(false);
  const [invited, setInvited] = useState<Schemas["CreatedInvitation"]>();
  return (
    <>
      <PageHeader
        title="Members"
        description="The people who can sign in to this tenant."
        actions={
          <Button leftSection={<Plus size={16} />} onClick={() => setInviting(true)}>
            Invite
          </Button>
        }
      />
      <MemberTable />
      <Invitations />
      {inviting && <Invite onClose={() => setInviting(false)} onInvited={setInvited} />}
      {invited && (
        <SecretDialog
          title={`Invitation for ${invited.email}`}
          secret={invited.url}
          onClose={() => setInvited(undefined)}
        >
          {invited.mailed
            ? "The link has also been mailed to them."
            : "No mail was sent, so give them the link yourself."}{" "}
          It works once, until {formatDate(invited.expires_at)}.
        </SecretDialog>
      )}
    </>
  );
}
