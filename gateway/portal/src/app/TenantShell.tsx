import { useEffect } from "react";
import { useParams } from "react-router";

import { ApiProvider, useGet } from "@/kit/api";
import { NotFound } from "@/kit/page";
import { lastTenant } from "@/kit/remembered";
import { useUser } from "@/kit/session";
import { Failed, Loading, Notice } from "@/kit/states";
import { allows, TenantContext } from "@/kit/tenant";

import { tenantAreas } from "./routes";
import { Shell } from "./Shell";

export function TenantShell() {
  const { tenant } = useParams();
  const { tenants } = useUser();
  if (!tenant || !tenants.some(({ name }) => name === tenant)) return <NotFound />;
  return (
    <ApiProvider key={tenant} tenant={tenant}>
      <Membership name={tenant} />
    </ApiProvider>
  );
}

function Membership({ name }: { name: string }) {
  const whoami = useGet("/api/v1/whoami", { poll: 30_000 });
  useEffect(() => lastTenant.set(name), [name]);
  const identity = whoami.data;
  if (identity?.kind !== "tenant") {
    return (
      <main className="content">
        {whoami.error ? <Failed error={whoami.error} retry={whoami.refetch} /> : <Loading />}
      </main>
    );
  }
  const areas = tenantAreas.filter(({ scope }) => !scope || allows(identity, scope));
  const notice = identity.suspended && (
    <Notice tone="warning" title="This tenant is suspended">
      Nothing has been deleted, and its bill can still be seen and paid. If nothing is overdue, ask the operator.
    </Notice>
  );
  return (
    <TenantContext value={identity}>
      <Shell root={`/t/${name}`} place={name} areas={areas} notice={notice} />
    </TenantContext>
  );
}
