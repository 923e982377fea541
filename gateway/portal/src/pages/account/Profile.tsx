import { Form, Section, TextField, useClient, useForm, useSession, useUser } from "@/kit";

export function Profile() {
  const { api } = useClient();
  const session = useSession();
  const form = useForm({
    initial: { name: useUser().name },
    submit: (body) => api.PATCH("/api/v1/user", { body }).then(session.refresh),
  });
  return (
    <Section title="Profile" description="Your tenants' owners and the operator see your name." panel>
      <Form form={form} submit="Save" success="Saved">
        <TextField form={form} name="name" label="Your name" autoComplete="name" />
      </Form>
    </Section>
  );
}
