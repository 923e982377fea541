import type { Schemas } from "anser";
import { useState } from "react";
import { useNavigate } from "react-router";

import {
  CodeBlock,
  EmailField,
  FormDialog,
  messageOf,
  NameField,
  Notice,
  SecretDialog,
  Section,
  useClient,
  useForm,
} from "@/kit";

import { deliveryOf } from "../common/invitations";
import { PlanField } from "./PlanField";

interface Created {
  tenant: Schemas["CreatedTenant"];
  invitation?: Schemas["CreatedInvitation"];
  notInvited?: string;
}

function FirstKey({ tenant, invitation, notInvited }: Created) {
  const navigate = useNavigate();
  return (
    <SecretDialog
      title={`The first key of ${tenant.name}`}
      secret={tenant.api_key}
      onClose={() => void navigate(`/operator/tenants/${tenant.name}`)}
    >
      It is named owner, and can do everything in the tenant.
      {invitation && (
        <Section title="The owner's invitation" description={deliveryOf(invitation)}>
          <CodeBlock code={invitation.url} wrap />
        </Section>
      )}
      {notInvited && (
        <Notice tone="bad" title="The owner was not invited">
          {notInvited}. Try again under Members.
        </Notice>
      )}
    </SecretDialog>
  );
}

export function CreateTenant({ onClose }: { onClose: () => void }) {
  const { api } = useClient();
  const [created, setCreated] = useState<Created>();
  const form = useForm({
    initial: { name: "", plan: "standard", email: "" },
    async submit({ name, plan, email }): Promise<Created> {
      const tenant = (await api.POST("/api/v1/operator/tenants", { body: { name, plan } })).data;
      if (!email) return { tenant };
      try {
        const call = { params: { path: { name } }, body: { email, role: "owner" } } as const;
        return { tenant, invitation: (await api.POST("/api/v1/operator/tenants/{name}/invitations", call)).data };
      } catch (error) {
        // The tenant exists, and its key can be shown only now.
        return { tenant, notInvited: messageOf(error) };
      }
    },
    onDone: setCreated,
  });
  if (created) return <FirstKey {...created} />;
  return (
    <FormDialog form={form} title="Create a tenant" submit="Create tenant" size="lg" onClose={onClose}>
      <NameField
        form={form}
        name="name"
        label="Name"
        placeholder="acme"
        description="It cannot be changed later."
        autoFocus
      />
      <EmailField
        form={form}
        name="email"
        label="Owner's email"
        placeholder="Optional"
        description="They get an invitation to sign in as its first owner."
        required={false}
      />
      <PlanField form={form} name="plan" />
    </FormDialog>
  );
}
