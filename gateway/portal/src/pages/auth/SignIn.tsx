import { Navigate, useLocation, useSearchParams } from "react-router";

import {
  EmailField,
  Form,
  keptLink,
  Notice,
  PageHeader,
  PasswordField,
  TextLink,
  useClient,
  useForm,
  useOptionalUser,
  useServerInfo,
  useSession,
} from "@/kit";

import { Footnote } from "./Footnote";
import { SingleSignOn } from "./SingleSignOn";

const FAILED = "Single sign-on did not complete. Try again, and tell the operator if it keeps failing.";
const CAUSES = new Map([
  ["unverified_email", "Your provider has not verified your email address. Verify it there, and try again."],
  ["no_account", "You have no account here. Ask for an invitation, and open its link."],
  ["invitation", "The invitation is for another address than your provider gave, or is no longer open."],
]);

function Refusal({ cause }: { cause: string }) {
  return (
    <Notice tone="bad">
      {CAUSES.get(cause) ?? FAILED}{" "}
      {keptLink("/invitation").get() && <TextLink to="/invitation">Back to the invitation</TextLink>}
    </Notice>
  );
}

export default function SignIn() {
  const { api } = useClient();
  const [session, user, server] = [useSession(), useOptionalUser(), useServerInfo()];
  const cause = useSearchParams()[0].get("sso");
  const invited = (useLocation().state as { email?: string } | null)?.email;
  const form = useForm({
    initial: { email: invited ?? "", password: "" },
    async submit(body) {
      await api.POST("/api/v1/auth/sign-in", { body });
      await session.refresh();
    },
  });
  if (user) return <Navigate to="/" replace />;
  return (
    <>
      <PageHeader title="Sign in" />
      {cause && !form.failure && <Refusal cause={cause} />}
      <SingleSignOn />
      <Form form={form} submit="Sign in" wide>
        <EmailField form={form} name="email" label="Email" autoComplete="username" autoFocus={!invited} />
        <PasswordField form={form} name="password" label="Password" autoFocus={Boolean(invited)} />
      </Form>
      <Footnote>
        <TextLink to="/forgot-password">Forgot your password?</TextLink>
        {server.sign_up === "open" && (
          <>
            {" · "}
            <TextLink to="/sign-up">Create an account</TextLink>
          </>
        )}
      </Footnote>
    </>
  );
}
