import { Button, Divider } from "@mantine/core";

import { ErrorNotice, useAction, useClient, useServerInfo } from "@/kit";

/** Stands above the other way in. Nothing, if the server has no provider. */
export function SingleSignOn({ invitation, onLeave }: { invitation?: string; onLeave?: () => void }) {
  const { api } = useClient();
  const provider = useServerInfo().single_sign_on;
  const begin = useAction(
    async () => {
      const { url } = (await api.POST("/api/v1/auth/sso", { body: { invitation } })).data;
      onLeave?.();
      location.assign(url);
    },
    { refresh: false },
  );
  if (!provider) return null;
  return (
    <>
      <ErrorNotice error={begin.error} />
      <Button variant="default" loading={begin.isPending} onClick={() => begin.mutate()}>
        Continue with {provider}
      </Button>
      <Divider label="or" />
    </>
  );
}
