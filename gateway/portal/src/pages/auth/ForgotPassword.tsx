import { EmailField, Form, PageHeader, TextLink, useClient, useForm, useServerInfo } from "@/kit";

import { Footnote } from "./Footnote";
import { DeadEnd } from "./FromLink";

export default function ForgotPassword() {
  const { api } = useClient();
  const { sends_mail, single_sign_on } = useServerInfo();
  const form = useForm({
    initial: { email: "" },
    submit: (body) => api.POST("/api/v1/auth/forgot-password", { body }),
  });
  if (!sends_mail) {
    return (
      <DeadEnd title="Reset your password">
        This server sends no mail. Ask its operator for a link with which to choose a new password.
      </DeadEnd>
    );
  }
  if (form.succeeded) {
    return (
      <DeadEnd title="Check your mail">
        If {form.values.email} has an account, a link is on its way. It works once, within an hour.
        {single_sign_on && ` An account that uses ${single_sign_on} gets none, as it has no password here.`}
      </DeadEnd>
    );
  }
  return (
    <>
      <PageHeader title="Reset your password" description="You will get a link with which to choose a new one." />
      <Form form={form} submit="Send the link" wide>
        <EmailField form={form} name="email" label="Email" autoComplete="username" autoFocus />
      </Form>
      <Footnote>
        <TextLink to="/sign-in">Back to sign in</TextLink>
      </Footnote>
    </>
  );
}
