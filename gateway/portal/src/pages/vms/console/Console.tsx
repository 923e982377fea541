import { Box, Button } from "@mantine/core";
import { useEffect, useRef, useState } from "react";

import { Notice, Section, StatusBadge, useTenant } from "@/kit";

import { BACKGROUND, openTerminal } from "./terminal";
import { connect, type Connection } from "./tunnel";

const TONES = { connecting: "busy", connected: "good", closed: "neutral" } as const;

export default function Console({ name }: { name: string }) {
  const tenant = useTenant().name;
  const screen = useRef<HTMLDivElement>(null);
  const [connection, setConnection] = useState<Connection>("connecting");
  const [tries, setTries] = useState(0);

  useEffect(() => {
    if (!screen.current) return;
    const { terminal, close } = openTerminal(screen.current);
    const disconnect = connect(terminal, tenant, name, setConnection);
    return () => {
      disconnect();
      close();
    };
  }, [tenant, name, tries]);

  function reconnect() {
    setConnection("connecting");
    setTries(tries + 1);
  }
  return (
    <Section
      title="Serial console"
      description="Click it and press Enter for a prompt. Shift+Tab leaves it."
      actions={
        <>
          <StatusBadge status={connection} tone={TONES[connection]} />
          {connection === "closed" && (
            <Button variant="default" size="xs" onClick={reconnect}>
              Connect again
            </Button>
          )}
        </>
      }
    >
      {connection === "closed" && (
        <Notice tone="warning">
          The connection has ended. A console has one client at a time, so someone else may have it.
        </Notice>
      )}
      <Box bg={BACKGROUND} p={8} bdrs={8} bd="1px solid var(--border)">
        <Box ref={screen} className="mono" h="min(60vh, 560px)" style={{ overflow: "hidden" }} />
      </Box>
    </Section>
  );
}
