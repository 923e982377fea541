import { Anchor, Button, Group, Stack } from "@mantine/core";
import { Link, Outlet, useLocation } from "react-router";

import { useOptionalUser } from "@/kit/session";

import { Boundary } from "./Boundary";
import logo from "./logo.svg";

function Brand() {
  return (
    <Anchor component={Link} to="/" c="inherit" underline="never">
      <Group gap={8} fw={600} fz="lg">
        <img src={logo} alt="" width={26} height={26} />
        Anser
      </Group>
    </Anchor>
  );
}

export function Doorway() {
  return (
    <main className="doorway">
      <Stack maw={420} mx="auto" gap="lg">
        <Group justify="center">
          <Brand />
        </Group>
        <Stack className="panel" p="xl">
          <Boundary key={useLocation().pathname}>
            <Outlet />
          </Boundary>
        </Stack>
      </Stack>
    </main>
  );
}

export function PublicFrame() {
  return (
    <>
      <header className="topbar">
        <Brand />
        <Button component={Link} to="/" variant="default" size="xs" ml="auto">
          {useOptionalUser() ? "Open the portal" : "Sign in"}
        </Button>
      </header>
      <main className="content">
        <Boundary>
          <Outlet />
        </Boundary>
      </main>
    </>
  );
}
