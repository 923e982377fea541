import type { Schemas } from "anser";

import { formatTime, SecretDialog } from "@/kit";

export function deliveryOf({ email, mailed, expires_at }: Schemas["CreatedInvitation"]): string {
  const delivery = mailed ? `The link has been mailed to ${email}.` : `No mail was sent, so give ${email} the link.`;
  return `${delivery} It works once, until ${formatTime(expires_at)}.`;
}

export function InvitationLink(props: { invitation: Schemas["CreatedInvitation"]; onClose: () => void }) {
  const { invitation, onClose } = props;
  return (
    <SecretDialog title={`Invitation for ${invitation.email}`} secret={invitation.url} onClose={onClose}>
      {deliveryOf(invitation)}
    </SecretDialog>
  );
}
