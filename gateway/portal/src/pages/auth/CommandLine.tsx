import { Button, Group, Text } from "@mantine/core";
import { Link } from "react-router";

import { Details, ErrorNotice, Notice, PageHeader, TextLink, useAction, useClient, useUser } from "@/kit";

import { DeadEnd, FromLink, IncompleteLink, type LinkProps } from "./FromLink";

function Approval({ fragment, forget }: LinkProps) {
  const { api } = useClient();
  const { email } = useUser();
  const given = new URLSearchParams(fragment);
  const [sha256, device] = [given.get("sha256") ?? "", given.get("device") ?? ""];
  const approve = useAction(() => api.POST("/api/v1/user/sign-ins", { body: { sha256, device } }).then(forget));
  if (!/^[0-9a-f]{64}$/i.test(sha256)) return <IncompleteLink />;
  if (approve.isSuccess) {
    return (
      <DeadEnd title="Your terminal is signed in">
        You can close this tab. To end that sign-in, run <code className="mono">anser logout</code> or revoke it in{" "}
        <TextLink to="/account">your account</TextLink>.
      </DeadEnd>
    );
  }
  return (
    <>
      <PageHeader title="Approve a terminal" description="Check that your terminal shows this code." />
      <Text className="panel" data-testid="code" ff="monospace" fz={28} fw={600} ta="center" lts={2}>
        {`${sha256.slice(0, 4)}-${sha256.slice(4, 8)}`.toUpperCase()}
      </Text>
      <Notice tone="warning" title="Approve only a code from your own terminal">
        If someone sent you this link or this code, cancel. Approving would let them do all that you can, in every one
        of your tenants.
      </Notice>
      {/* Whoever made the link chose this text, so it gets no room to give instructions. */}
      <Details items={{ Account: email, Machine: <Text truncate>{device || "—"}</Text> }} />
      <ErrorNotice error={approve.error} />
      <Group grow gap="xs">
        <Button component={Link} to="/" replace variant="default" onClick={forget}>
          Cancel
        </Button>
        <Button loading={approve.isPending} onClick={() => approve.mutate()}>
          Approve
        </Button>
      </Group>
    </>
  );
}

export default function CommandLine() {
  return <FromLink Page={Approval} />;
}
