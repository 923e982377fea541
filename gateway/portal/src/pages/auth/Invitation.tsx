import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { Link } from "react-router";

import {
  ErrorNotice,
  isMissing,
  lastTenant,
  Notice,
  PageHeader,
  QueryState,
  returnPath,
  ROLES,
  useAction,
  useClient,
  useLoad,
  useOptionalUser,
} from "@/kit";

import { DeadEnd, FromLink, type LinkProps } from "./FromLink";
import { NewAccount } from "./NewAccount";
import { SignOutButton } from "./SignOutButton";
import { SingleSignOn } from "./SingleSignOn";
import { useArrival } from "./useArrival";

const HERE = "/invitation";

function Opening(link: LinkProps) {
  const body = { token: link.fragment };
  const opened = useLoad(
    ["invitation", body],
    async ({ api }, signal) => (await api.POST("/api/v1/auth/invitation", { body, signal })).data,
  );
  if (isMissing(opened.error)) {
    return (
      <DeadEnd title="This invitation is no longer open">
        It has been used or withdrawn, or has expired. If you have not accepted it, ask for a new one.
      </DeadEnd>
    );
  }
  return (
    <QueryState query={opened}>
      {(invitation) => (
        <>
          <Offer {...invitation} />
          <Answer {...link} invitation={invitation} />
        </>
      )}
    </QueryState>
  );
}

function Offer({ email, tenant, role, invited_by }: Schemas["Invitation"]) {
  // Only a person has an address. A key's name would mean nothing to the reader.
  const inviter = /^\w+:(.+@.+)$/.exec(invited_by)?.[1];
  const invited = inviter ? `${inviter} has invited ${email}` : `${email} is invited`;
  return tenant && role ? (
    <PageHeader
      title={`Join ${tenant}`}
      description={`${invited} with the role ${role}, which can ${ROLES[role].can}.`}
    />
  ) : (
    <PageHeader title="Become an operator" description={`${invited} to manage this server's tenants and machines.`} />
  );
}

function Answer({ fragment: token, forget, invitation }: LinkProps & { invitation: Schemas["OpenedInvitation"] }) {
  const { email, tenant, has_account } = invitation;
  const { api } = useClient();
  const [user, arrive] = [useOptionalUser(), useArrival()];
  async function join() {
    forget();
    returnPath.clear();
    await arrive(tenant ? `/t/${tenant}` : "/operator");
  }
  const accept = useAction(() => api.POST("/api/v1/user/invitations", { body: { token } }).then(join), {
    refresh: false,
  });
  /** The provider sends the browser back to `/`, with the invitation accepted. */
  function aimAtTenant() {
    returnPath.clear();
    if (tenant) lastTenant.set(tenant);
  }

  if (user?.email === email) {
    return (
      <>
        <ErrorNotice error={accept.error} />
        <Button loading={accept.isPending} onClick={() => accept.mutate()}>
          Accept the invitation
        </Button>
      </>
    );
  }
  if (user) {
    return (
      <>
        <Notice tone="warning">You are signed in as {user.email}, and this invitation is for another address.</Notice>
        <SignOutButton nextPage={HERE}>Sign out and continue</SignOutButton>
      </>
    );
  }
  return (
    <>
      <SingleSignOn invitation={token} onLeave={aimAtTenant} />
      {has_account ? (
        <Button component={Link} to="/sign-in" state={{ email }} onClick={() => returnPath.set(HERE)}>
          Sign in to accept
        </Button>
      ) : (
        <NewAccount invitation={{ token, email }} onSignedUp={join} />
      )}
    </>
  );
}

export default function Invitation() {
  return <FromLink Page={Opening} />;
}
