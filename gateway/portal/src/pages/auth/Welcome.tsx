import {
  Form,
  Money,
  NameField,
  Notice,
  PageHeader,
  TextLink,
  useClient,
  useForm,
  useServerInfo,
  useUser,
} from "@/kit";

import { Footnote } from "./Footnote";
import { SignOutButton } from "./SignOutButton";
import { useArrival } from "./useArrival";

function NewTenant() {
  const { api } = useClient();
  const arrive = useArrival();
  const fee = useServerInfo().sign_up_fee;
  const form = useForm({
    initial: { name: "" },
    async submit(body) {
      await api.POST("/api/v1/user/tenants", { body });
      await arrive(`/t/${body.name}`);
    },
  });
  return (
    <>
      <PageHeader
        title="Create a tenant"
        description="A tenant holds your team's models, keys and bill. It is prepaid, so it spends only the credit that you add."
      />
      <Form form={form} submit="Create tenant" wide>
        <NameField
          form={form}
          name="name"
          label="Tenant name"
          placeholder="acme"
          description="It cannot be changed later."
          autoFocus
        />
        {fee && Number(fee) > 0 && (
          <Notice>
            It costs <Money amount={fee} /> a month, besides what you use.
          </Notice>
        )}
      </Form>
    </>
  );
}

export default function Welcome() {
  const { email, tenants, operator } = useUser();
  const hasPlace = operator || tenants.length > 0;
  return (
    <>
      {useServerInfo().sign_up === "open" ? (
        <NewTenant />
      ) : (
        <PageHeader
          title="Join a tenant"
          description={`A tenant holds a team's models, keys and bill. Ask one of its owners to invite ${email}, or ask the operator of this server for a new one. Then open the invitation's link.`}
        />
      )}
      {!hasPlace && <SignOutButton>Sign out</SignOutButton>}
      <Footnote>
        {hasPlace ? <TextLink to="/">Back to the portal</TextLink> : <TextLink to="/account">Your account</TextLink>}
      </Footnote>
    </>
  );
}
