import { Navigate } from "react-router";

import { PageHeader, TextLink, useOptionalUser, useServerInfo, useSession } from "@/kit";

import { Footnote } from "./Footnote";
import { DeadEnd } from "./FromLink";
import { NewAccount } from "./NewAccount";
import { SingleSignOn } from "./SingleSignOn";

export default function SignUp() {
  const [session, user, policy] = [useSession(), useOptionalUser(), useServerInfo().sign_up];
  if (user) return <Navigate to="/" replace />;
  if (policy !== "open") {
    return (
      <DeadEnd title="Signing up needs an invitation">
        Ask {policy === "invitation" && "an owner of your team's tenant, or "}the operator of this server. The
        invitation's link makes your account.
      </DeadEnd>
    );
  }
  return (
    <>
      <PageHeader title="Create an account" />
      <SingleSignOn />
      <NewAccount onSignedUp={session.refresh} />
      <Footnote>
        Have one already? <TextLink to="/sign-in">Sign in</TextLink>
      </Footnote>
    </>
  );
}
