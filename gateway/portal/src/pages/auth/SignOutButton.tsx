import { Button } from "@mantine/core";
import type { ReactNode } from "react";

import { ErrorNotice, useAction, useSession } from "@/kit";

export function SignOutButton({ nextPage, children }: { nextPage?: string; children: ReactNode }) {
  const session = useSession();
  const signOut = useAction(() => session.signOut(nextPage), { refresh: false });
  return (
    <>
      <ErrorNotice error={signOut.error} />
      <Button variant="default" loading={signOut.isPending} onClick={() => signOut.mutate()}>
        {children}
      </Button>
    </>
  );
}
