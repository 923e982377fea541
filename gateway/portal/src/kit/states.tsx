import { Button, Skeleton, Stack, Text } from "@mantine/core";
import type { UseQueryResult } from "@tanstack/react-query";
import { AnserError } from "anser";
import { CircleAlert, CircleCheck, Info } from "lucide-react";
import type { ReactNode } from "react";

export type Tone = "good" | "busy" | "warning" | "bad" | "neutral";

export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.charAt(0).toUpperCase() + message.slice(1);
}

export function Notice({ tone = "neutral", title, children }: { tone?: Tone; title?: string; children?: ReactNode }) {
  const Icon = { good: CircleCheck, busy: Info, neutral: Info, warning: CircleAlert, bad: CircleAlert }[tone];
  return (
    <div className="notice" data-tone={tone} role={tone === "bad" ? "alert" : "status"}>
      <Icon size={16} />
      <div>
        {title && <Text fw={600}>{title}</Text>}
        {children}
      </div>
    </div>
  );
}

/** Lines after the first are a traceback or a log, and keep their breaks and their indentation. */
export function Reason({ text }: { text: string }) {
  const [summary, ...lines] = text.trimEnd().split("\n");
  return (
    <>
      {summary}
      {lines.length > 0 && <pre className="mono">{lines.join("\n")}</pre>}
    </>
  );
}

/** Nothing, unless there is an error. */
export function ErrorNotice({ error }: { error: unknown }) {
  return error ? (
    <Notice tone="bad">
      <Reason text={messageOf(error)} />
    </Notice>
  ) : null;
}

export function Loading() {
  return (
    <Stack role="status" aria-label="Loading" aria-busy gap="sm" py="sm">
      <Skeleton height={16} width="30%" />
      <Skeleton height={16} />
      <Skeleton height={16} width="75%" />
    </Stack>
  );
}

export function Empty({ title, children, action }: { title: string; children?: ReactNode; action?: ReactNode }) {
  return (
    <Stack className="panel" align="center" ta="center" gap={6} py={40}>
      <Text fw={600}>{title}</Text>
      {children && (
        <Text c="dimmed" maw={460}>
          {children}
        </Text>
      )}
      {action && <Stack mt="xs">{action}</Stack>}
    </Stack>
  );
}

export function Failed({ error, retry }: { error: unknown; retry: () => unknown }) {
  const button = (
    <Button variant="default" onClick={() => retry()}>
      Try again
    </Button>
  );
  return (
    <div role="alert">
      <Empty title="This could not be loaded" action={button}>
        {messageOf(error)}
      </Empty>
    </div>
  );
}

interface QueryStateProps<T> {
  query: UseQueryResult<T>;
  /** Shown in place of an empty array, or of a list without items. */
  empty?: ReactNode;
  children: (data: T) => ReactNode;
}

export function QueryState<T>({ query, empty, children }: QueryStateProps<T>) {
  const { data, error, refetch } = query;
  // What is gone or forbidden must not linger, but what is only stale may.
  const refused = error instanceof AnserError && [403, 404].includes(error.status);
  if (error && (data === undefined || refused)) return <Failed error={error} retry={refetch} />;
  if (data === undefined) return <Loading />;
  const items = data && typeof data === "object" && "items" in data ? data.items : data;
  return (
    <>
      {error && <Notice tone="warning">This may be out of date. {messageOf(error)}</Notice>}
      {empty && Array.isArray(items) && items.length === 0 ? empty : children(data)}
    </>
  );
}
