import { Button, Divider } from "@mantine/core";

import { ErrorNotice, useAction, useClient, useServerInfo } from "@/kit";

/** Stands above the other way in. Nothing, if the server has no provider. */
export function SingleSignOn({ invitation, onLeave }: { invitation?: string; onLeave?: () => void }) {
  const { api } = useClient();
  const { single_sign_on: provider, url: publicUrl } = useServerInfo();
  const begin = useAction(
    async () => {
      // The provider returns to the public address, and the cookie that this sets goes to no other host.
      if (new URL(publicUrl).hostname !== location.hostname) {
        throw new Error(`Single sign-on works only at ${publicUrl}. Open the portal there.`);
      }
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
