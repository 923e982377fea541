import type { Schemas } from "anser";

import { EmailField, FormDialog, ROLE_OPTIONS, ROLES, SelectField, useClient, useForm, useServerInfo } from "@/kit";

interface Props {
  onClose: () => void;
  onInvited: (invitation: Schemas["CreatedInvitation"]) => void;
}

export function Invite({ onClose, onInvited }: Props) {
  const { api } = useClient();
  const closed = useServerInfo().sign_up === "closed";
  const form = useForm({
    initial: { email: "", role: "developer" as Schemas["Role"] },
    submit: async (body) => (await api.POST("/api/v1/invitations", { body })).data,
    onDone(invitation) {
      onClose();
      onInvited(invitation);
    },
  });
  const summary = `Can ${ROLES[form.values.role].can}.`;
  return (
    <FormDialog form={form} title="Invite a member" submit="Invite" onClose={onClose}>
      <EmailField
        form={form}
        name="email"
        label="Email"
        description={closed ? "It must have an account already. Only the operator can invite someone new." : undefined}
        autoFocus
      />
      <SelectField form={form} name="role" label="Role" options={ROLE_OPTIONS} description={summary} />
    </FormDialog>
  );
}
