import { Text } from "@mantine/core";

import { Form, PasswordField, Section, useClient, useForm, useServerInfo, useUser } from "@/kit";

export function Password() {
  const { api } = useClient();
  const { email, has_password, single_sign_on } = useUser();
  const provider = useServerInfo().single_sign_on ?? "single sign-on";
  const form = useForm({
    initial: { current_password: "", password: "" },
    submit: (body) => api.PUT("/api/v1/user/password", { body }),
    onDone: (): void => form.reset(),
  });
  if (!has_password) {
    return (
      <Section title="Password" panel>
        <Text c="dimmed">
          {single_sign_on
            ? `You sign in with ${provider}, and have no password here.`
            : "You have no password yet. An operator can give you a link with which to choose one."}
        </Text>
      </Section>
    );
  }
  return (
    <Section title="Password" description="Changing it ends your other sign-ins." panel>
      <Form form={form} submit="Change password" success="Changed">
        {/* It tells a password manager which entry to update. */}
        <input hidden readOnly autoComplete="username" value={email} />
        <PasswordField form={form} name="current_password" label="Current password" />
        <PasswordField form={form} name="password" label="New password" isNew />
      </Form>
    </Section>
  );
}
