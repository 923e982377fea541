import { Plus } from "lucide-react";

import { DialogButton, PageHeader, PageTabs } from "@/kit";

import { Invitations, InviteOperator } from "./Invitations";
import { UserList } from "./UserList";

export default function Users() {
  return (
    <>
      <PageHeader
        title="Users"
        description="Everyone who can sign in. Invite a tenant's members from that tenant's page."
        actions={
          <DialogButton
            variant="filled"
            leftSection={<Plus size={16} />}
            dialog={(close) => <InviteOperator onClose={close} />}
          >
            Invite operator
          </DialogButton>
        }
      />
      <PageTabs
        tabs={[
          { id: "users", label: "Users", content: <UserList /> },
          { id: "invitations", label: "Open invitations", content: <Invitations /> },
        ]}
      />
    </>
  );
}
