import { Anchor, Box, Button, Group, Stack, Tabs, Text, Title } from "@mantine/core";
import { ChevronLeft } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link, useSearchParams } from "react-router";

interface Heading {
  title: string;
  description?: ReactNode;
  actions?: ReactNode;
}

/** It also names the browser's tab. */
export function PageHeader({
  title,
  description,
  actions,
  badge,
  back,
}: Heading & { badge?: ReactNode; back?: { to: string; label: string } }) {
  useEffect(() => {
    document.title = `${title} · Anser`;
  }, [title]);
  return (
    <div>
      {back && (
        <Anchor component={Link} to={back.to} c="dimmed" display="inline-flex" mb={4} style={{ alignItems: "center" }}>
          <ChevronLeft size={14} /> {back.label}
        </Anchor>
      )}
      <Group justify="space-between" align="flex-start" gap="sm">
        <Box flex="1 1 260px" miw={0}>
          <Group gap="sm">
            <Title order={1}>{title}</Title>
            {badge}
          </Group>
          {description && (
            <Text c="dimmed" mt={2}>
              {description}
            </Text>
          )}
        </Box>
        {actions && <Group gap="xs">{actions}</Group>}
      </Group>
    </div>
  );
}

/** A titled part of a page. `panel` draws a border around it, which a table has already. */
export function Section({
  title,
  description,
  actions,
  panel,
  children,
}: Heading & { panel?: boolean; children: ReactNode }) {
  return (
    <Stack component="section" aria-label={title} className={panel ? "panel" : undefined} gap="sm" miw={0}>
      <Group justify="space-between" gap="sm">
        <Box flex="1 1 200px" miw={0}>
          <Title order={2}>{title}</Title>
          {description && <Text c="dimmed">{description}</Text>}
        </Box>
        {actions && <Group gap="xs">{actions}</Group>}
      </Group>
      {children}
    </Stack>
  );
}

/** Like `useState`, in the address's query. */
export function useUrlState(name: string, initial = ""): [string, (value: string) => void] {
  const [params, setParams] = useSearchParams();
  function set(value: string) {
    const next = new URLSearchParams(location.search);
    if (value === initial) next.delete(name);
    else next.set(name, value);
    setParams(next, { replace: true });
  }
  return [params.get(name) ?? initial, set];
}

/** The chosen tab is `?tab=ID`, and only its content is rendered. */
export function PageTabs({ tabs }: { tabs: ({ id: string; label: string; content: ReactNode } | false)[] }) {
  const shown = tabs.filter((tab) => tab !== false);
  const [chosen, choose] = useUrlState("tab", shown[0]?.id);
  const current = shown.find(({ id }) => id === chosen) ?? shown[0];
  return (
    <Tabs value={current?.id} onChange={(id) => id && choose(id)} keepMounted={false}>
      <div className="tabs">
        <Tabs.List>
          {shown.map(({ id, label }) => (
            <Tabs.Tab key={id} value={id}>
              {label}
            </Tabs.Tab>
          ))}
        </Tabs.List>
      </div>
      {shown.map(({ id, content }) => (
        <Tabs.Panel key={id} value={id}>
          <Stack gap="lg">{content}</Stack>
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}

export function NotFound() {
  return (
    <Stack maw={420} mx="auto" px="md" py={64} align="flex-start">
      <div>
        <PageHeader
          title="Page not found"
          description="There is nothing at this address, or your role may not see it."
        />
      </div>
      <Button component={Link} to="/" variant="default">
        Go to the start
      </Button>
    </Stack>
  );
}
