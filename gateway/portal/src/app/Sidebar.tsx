import { Menu, Text, UnstyledButton, useMantineColorScheme, VisuallyHidden } from "@mantine/core";
import { BookOpen, Check, ChevronsUpDown, CircleUser, LogOut, Monitor, Moon, Plus, Shield, Sun } from "lucide-react";
import { Fragment } from "react";
import { Link, NavLink } from "react-router";

import { useAction } from "@/kit/api";
import { useServerInfo, useSession, useUser } from "@/kit/session";
import { messageOf } from "@/kit/states";

import logo from "./logo.svg";
import type { Area } from "./routes";

export interface SidebarProps {
  root: string;
  /** What the switcher shows: a tenant's name, or "Operator". */
  place: string;
  areas: Area[];
}

export function Sidebar({ root, place, areas }: SidebarProps) {
  return (
    <div className="sidebar-body">
      <Switcher place={place} />
      <nav aria-label="Main">
        {areas.map(({ path, label, icon: Icon, group }, index) => (
          <Fragment key={path}>
            {group !== areas[index - 1]?.group && <div className="nav-group">{group}</div>}
            <NavLink className="nav-link" to={path ? `${root}/${path}` : root} end={!path}>
              <Icon size={16} /> {label}
            </NavLink>
          </Fragment>
        ))}
      </nav>
      <Link className="nav-link" to="/reference">
        <BookOpen size={16} /> API reference
      </Link>
      <UserMenu />
    </div>
  );
}

function Switcher({ place }: { place: string }) {
  const { tenants, operator } = useUser();
  const open = useServerInfo().sign_up === "open";
  return (
    <Menu width="target">
      <Menu.Target>
        <UnstyledButton className="sidebar-button" aria-label={`${place}: switch tenant`}>
          <img src={logo} alt="" width={26} height={26} />
          <Text span fw={600} flex={1} truncate>
            {place}
          </Text>
          <ChevronsUpDown size={14} />
        </UnstyledButton>
      </Menu.Target>
      <Menu.Dropdown mah="70vh" style={{ overflowY: "auto", overflowWrap: "anywhere" }}>
        {tenants.map(({ name, role }) => (
          <Menu.Item
            key={name}
            component={Link}
            to={`/t/${name}`}
            rightSection={
              <Text span size="xs" c="dimmed">
                {role}
              </Text>
            }
          >
            {name}
          </Menu.Item>
        ))}
        {operator && (
          <Menu.Item component={Link} to="/operator" leftSection={<Shield size={14} />}>
            Operator
          </Menu.Item>
        )}
        {(open || (!operator && tenants.length === 0)) && (
          <Menu.Item component={Link} to="/welcome" leftSection={<Plus size={14} />}>
            {open ? "New tenant" : "Join a tenant"}
          </Menu.Item>
        )}
      </Menu.Dropdown>
    </Menu>
  );
}

const SCHEMES = [
  ["auto", "System theme", Monitor],
  ["light", "Light theme", Sun],
  ["dark", "Dark theme", Moon],
] as const;

function UserMenu() {
  const { name, email } = useUser();
  const { colorScheme, setColorScheme } = useMantineColorScheme();
  const session = useSession();
  const signOut = useAction(() => session.signOut(), { refresh: false });
  return (
    <Menu width="target" position="top">
      <Menu.Target>
        <UnstyledButton className="sidebar-button">
          <CircleUser size={26} strokeWidth={1.25} color="var(--neutral)" />
          <Text span flex={1} truncate>
            {name || email}
          </Text>
          <VisuallyHidden>: user menu</VisuallyHidden>
        </UnstyledButton>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Item component={Link} to="/account" leftSection={<CircleUser size={14} />}>
          Your account
        </Menu.Item>
        <Menu.Divider />
        {SCHEMES.map(([scheme, label, Icon]) => (
          <Menu.Item
            key={scheme}
            leftSection={<Icon size={14} />}
            rightSection={scheme === colorScheme && <Check size={14} />}
            onClick={() => setColorScheme(scheme)}
          >
            {label}
          </Menu.Item>
        ))}
        <Menu.Divider />
        <Menu.Item leftSection={<LogOut size={14} />} closeMenuOnClick={false} onClick={() => signOut.mutate()}>
          Sign out
          {signOut.error && (
            <Text size="xs" c="red">
              {messageOf(signOut.error)}
            </Text>
          )}
        </Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
