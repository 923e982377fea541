import { Burger, Drawer, Text } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { Route, Routes, useLocation } from "react-router";

import { NotFound } from "@/kit/page";

import { Boundary } from "./Boundary";
import { Sidebar, type SidebarProps } from "./Sidebar";

export function Shell({ notice, ...sidebar }: SidebarProps & { notice?: ReactNode }) {
  const location = useLocation();
  // Any navigation closes the drawer.
  const [openedAt, setOpenedAt] = useState<typeof location>();
  return (
    <>
      <a className="skip-link" href="#content">
        Skip to the content
      </a>
      <aside className="sidebar mantine-visible-from-md">
        <Sidebar {...sidebar} />
      </aside>
      <header className="topbar mantine-hidden-from-md">
        <Burger size="sm" aria-label="Open the navigation" onClick={() => setOpenedAt(location)} />
        <Text fw={600} truncate>
          {sidebar.place}
        </Text>
      </header>
      <Drawer
        title="Anser"
        size={280}
        opened={openedAt === location}
        onClose={() => setOpenedAt(undefined)}
        styles={{ body: { height: "calc(100% - 60px)", padding: 0 } }}
      >
        <Sidebar {...sidebar} />
      </Drawer>
      <div className="beside-sidebar">
        <main id="content" className="content">
          {notice}
          <Routes>
            {sidebar.areas.map(({ path, Page }) => (
              <Route
                key={path}
                path={path ? `${path}/*` : "/"}
                element={
                  <Boundary key={sidebar.root + path}>
                    <Page />
                  </Boundary>
                }
              />
            ))}
            <Route path="*" element={<NotFound />} />
          </Routes>
        </main>
      </div>
    </>
  );
}
