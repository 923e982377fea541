import { Notice, QueryState, useAll } from "@/kit";

import { HostLink } from "../common/links";
import { counted } from "../common/words";

export function HostTroubles() {
  const query = useAll("/api/v1/operator/hosts", { poll: 5000 });
  return (
    <QueryState query={query}>
      {(hosts) => {
        const silent = hosts.filter(({ state }) => state === "silent");
        const quarantined = hosts.flatMap(({ name, gpus }) =>
          gpus.filter(({ state }) => state === "quarantined").map((gpu) => ({ host: name, ...gpu })),
        );
        const isWell = silent.length === 0 && quarantined.length === 0;
        return (
          <>
            {silent.length > 0 && (
              <Notice tone="bad" title={counted(silent.length, "silent host")}>
                {silent.map(({ name, reason }) => (
                  <div key={name}>
                    <HostLink name={name} />: {reason}
                  </div>
                ))}
              </Notice>
            )}
            {quarantined.length > 0 && (
              <Notice tone="warning" title={`${counted(quarantined.length, "GPU")} in quarantine`}>
                {quarantined.map(({ host, address, reason }) => (
                  <div key={host + address}>
                    {address} on <HostLink name={host} />: {reason}
                  </div>
                ))}
              </Notice>
            )}
            {hosts.length > 0 && isWell && <Notice tone="good">No host is silent, and no GPU is in quarantine.</Notice>}
          </>
        );
      }}
    </QueryState>
  );
}
