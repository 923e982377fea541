import type { Schemas } from "anser";
import { useNavigate } from "react-router";

import {
  FormDialog,
  Notice,
  ROLE_OPTIONS,
  ROLES,
  SelectField,
  useClient,
  useForm,
  useSession,
  useTenant,
  useUser,
} from "@/kit";

export function ChangeRole({ member, onClose }: { member: Schemas["Member"]; onClose: () => void }) {
  const { api } = useClient();
  const [session, tenant, navigate] = [useSession(), useTenant(), useNavigate()];
  const { email } = member;
  const isOwn = useUser().email === email;
  const stepsDown = (role: Schemas["Role"]) => isOwn && role !== "owner";
  const form = useForm({
    initial: { role: member.role },
    async submit(body) {
      await api.PATCH("/api/v1/members/{email}", { params: { path: { email } }, body });
      if (!stepsDown(body.role)) return;
      await session.refresh();
      await navigate(tenant.to());
    },
    onDone: onClose,
  });
  const { role } = form.values;
  return (
    <FormDialog form={form} title={`Change the role of ${email}`} submit="Change role" onClose={onClose}>
      <SelectField
        form={form}
        name="role"
        label="Role"
        options={ROLE_OPTIONS}
        description={`Can ${ROLES[role].can}.`}
      />
      {stepsDown(role) && <Notice tone="warning">Only another owner can make you an owner again.</Notice>}
    </FormDialog>
  );
}
