import { useEffect, useRef } from "react";

import { Failed, isMissing, Loading, PageHeader, useAction, useClient } from "@/kit";

import { DeadEnd, FromLink, type LinkProps } from "./FromLink";
import { useArrival } from "./useArrival";

function Entering({ fragment: token, forget }: LinkProps) {
  const { api } = useClient();
  const arrive = useArrival();
  const { mutate: enter, error } = useAction(async () => {
    await api.POST("/api/v1/auth/link", { body: { token } });
    forget();
    await arrive();
  });
  // The link works once, and React may run an effect twice.
  const tried = useRef(false);
  useEffect(() => {
    if (!tried.current) enter();
    tried.current = true;
  }, [enter]);
  if (isMissing(error)) {
    return <DeadEnd title="This link no longer works">It has been used or replaced, or has expired.</DeadEnd>;
  }
  return (
    <>
      <PageHeader title="Signing you in" />
      {error ? <Failed error={error} retry={enter} /> : <Loading />}
    </>
  );
}

export default function Enter() {
  return <FromLink Page={Entering} />;
}
