import { Form, isMissing, PageHeader, PasswordField, TextLink, useClient, useForm } from "@/kit";

import { DeadEnd, FromLink, type LinkProps } from "./FromLink";
import { useArrival } from "./useArrival";

function NewPassword({ fragment: token, forget }: LinkProps) {
  const { api } = useClient();
  const arrive = useArrival();
  const form = useForm({
    initial: { password: "" },
    async submit({ password }) {
      await api.POST("/api/v1/auth/reset-password", { body: { token, password } });
      forget();
      await arrive();
    },
  });
  if (isMissing(form.failure)) {
    return (
      <DeadEnd title="This link no longer works">
        It has been used or replaced, or has expired. <TextLink to="/forgot-password">Get a new one</TextLink>.
      </DeadEnd>
    );
  }
  return (
    <>
      <PageHeader title="Choose a new password" description="This signs you in here, and out everywhere else." />
      <Form form={form} submit="Set password" wide>
        <PasswordField form={form} name="password" label="New password" isNew autoFocus />
      </Form>
    </>
  );
}

export default function ResetPassword() {
  return <FromLink Page={NewPassword} />;
}
