import { EmailField, Form, optional, PasswordField, TextField, useClient, useForm } from "@/kit";

interface Props {
  /** It fixes the address. */
  invitation?: { token: string; email: string };
  onSignedUp: () => Promise<void>;
}

export function NewAccount({ invitation, onSignedUp }: Props) {
  const { api } = useClient();
  const form = useForm({
    initial: { email: invitation?.email ?? "", name: "", password: "" },
    async submit({ email, name, password }) {
      const body = { email, password, name: optional(name), invitation: invitation?.token };
      await api.POST("/api/v1/auth/sign-up", { body });
      await onSignedUp();
    },
  });
  return (
    <Form form={form} submit="Create account" wide>
      <TextField form={form} name="name" label="Your name" placeholder="Optional" autoComplete="name" autoFocus />
      <EmailField form={form} name="email" label="Email" autoComplete="username" readOnly={Boolean(invitation)} />
      <PasswordField form={form} name="password" label="Password" isNew />
    </Form>
  );
}
