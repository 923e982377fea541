import { Anchor, Text } from "@mantine/core";
import { Fragment, type ReactNode } from "react";
import { Link } from "react-router";

import { formatRelative, formatTime, formatWord } from "./format";
import { useMoney } from "./session";
import type { Tone } from "./states";

const STATES: [Tone, string[]][] = [
  ["good", ["ready", "running", "succeeded", "delivered", "good", "paid", "active", "offered"]],
  ["busy", ["loading", "building", "starting", "stopping", "joining", "pending", "open"]],
  ["warning", ["queued", "unknown", "past_due", "overdue", "silent", "quarantined"]],
  ["bad", ["failed", "suspended", "refused"]],
];

export function StatusBadge({ status, tone }: { status: string; tone?: Tone }) {
  return (
    <span className="status" data-tone={tone ?? STATES.find(([, states]) => states.includes(status))?.[0] ?? "neutral"}>
      {formatWord(status)}
    </span>
  );
}

export function Stats({ children }: { children: ReactNode }) {
  return <div className="stats">{children}</div>;
}

export function Stat({ label, value, hint }: { label: string; value: ReactNode; hint?: ReactNode }) {
  return (
    <div className="panel" role="group" aria-label={label}>
      <Text c="dimmed">{label}</Text>
      <div className="stat-value">{value}</div>
      <Text component="div" size="xs" c="dimmed">
        {hint}
      </Text>
    </div>
  );
}

/** A description list. What is null, undefined or false is left out. */
export function Details({ items }: { items: Record<string, ReactNode> }) {
  const shown = Object.entries(items).filter(([, value]) => value != null && value !== false);
  return (
    <dl className="details">
      {shown.map(([label, value]) => (
        <Fragment key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** The exact amount shows on hover. */
export function Money({ amount, exact }: { amount: string; exact?: boolean }) {
  const money = useMoney();
  return <span title={money(amount, { exact: true })}>{money(amount, { exact })}</span>;
}

export function Time({
  value,
  absolute,
  fallback = "—",
}: {
  value?: string | null;
  absolute?: boolean;
  fallback?: string;
}) {
  if (!value) return fallback;
  return (
    <time dateTime={value} title={new Date(value).toString()} style={{ whiteSpace: "nowrap" }}>
      {absolute ? formatTime(value) : formatRelative(value)}
    </time>
  );
}

export function TextLink({ to, children }: { to: string; children: ReactNode }) {
  return (
    <Anchor component={Link} to={to}>
      {children}
    </Anchor>
  );
}

/** Who did something, from the audit log's `user:EMAIL`, `key:NAME` and the like. */
export function Actor({ label }: { label: string }) {
  const [, kind, name] = /^(\w+):(.+)$/.exec(label) ?? [];
  if (!name) return formatWord(label);
  return (
    <>
      {kind !== "user" && <Text span c="dimmed">{`${kind} `}</Text>}
      {name}
    </>
  );
}
