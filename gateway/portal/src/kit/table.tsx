import { Button, Group, Stack, Text, TextInput, VisuallyHidden } from "@mantine/core";
import { Search } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useLocation, useSearchParams } from "react-router";

import { getPage, type Item, type ListPath, type Page, type Params, useLoad } from "./api";
import { formatNumber } from "./format";
import { Empty, QueryState } from "./states";

/** No more rows than this are in the document, however long the list. */
const PAGE_SIZE = 50;

export interface Column<Row> {
  header: string;
  cell: (row: Row) => ReactNode;
  align?: "right";
  /** Left out on a phone. */
  secondary?: boolean;
}

interface TableProps<Row> {
  /** The accessible name, such as "API keys". */
  label: string;
  columns: Column<Row>[];
  rowKey: (row: Row, index: number) => string | number;
  /** Buttons at the end of each row. */
  actions?: ((row: Row) => ReactNode) | false;
  empty?: ReactNode;
}

function Rows<Row>({ label, columns, rowKey, actions, rows }: TableProps<Row> & { rows: Row[] }) {
  return (
    <div className="table-frame" tabIndex={0} role="group" aria-label={`Table of ${label}`}>
      <table className="table" aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ header, align }) => (
              <th key={header} scope="col" data-align={align}>
                {header}
              </th>
            ))}
            {actions && (
              <th scope="col" style={{ position: "relative" }}>
                <VisuallyHidden>Actions</VisuallyHidden>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={rowKey(row, index)}>
              {columns.map(({ header, cell, align, secondary }) => (
                <td key={header} data-label={header} data-align={align} data-secondary={secondary || undefined}>
                  <div>{cell(row)}</div>
                </td>
              ))}
              {actions && (
                <td>
                  <Group gap={6} justify="flex-end" wrap="nowrap">
                    {actions(row)}
                  </Group>
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

type Step = (() => void) | undefined;

function Pager({ summary, previous, next }: { summary?: string; previous: Step; next: Step }) {
  if (!previous && !next) return null;
  return (
    <Group gap="xs">
      <Text c="dimmed" flex={1}>
        {summary}
      </Text>
      <Button variant="default" size="xs" disabled={!previous} onClick={previous}>
        Previous
      </Button>
      <Button variant="default" size="xs" disabled={!next} onClick={next}>
        Next
      </Button>
    </Group>
  );
}

/** Rows that are already here. `search` gives the text by which a row can be found. */
export function DataTable<Row>({
  rows,
  search,
  ...table
}: TableProps<Row> & { rows: Row[]; search?: (row: Row) => string }) {
  const [wanted, setPage] = useState(0);
  const [words, setWords] = useState("");
  if (rows.length === 0) return table.empty ?? <Empty title="Nothing here yet" />;
  const found = search && words ? rows.filter((row) => search(row).toLowerCase().includes(words.toLowerCase())) : rows;
  const last = Math.max(Math.ceil(found.length / PAGE_SIZE) - 1, 0);
  const page = Math.min(wanted, last);
  const start = page * PAGE_SIZE;
  const shown = found.slice(start, start + PAGE_SIZE);
  return (
    <Stack gap="sm">
      {search && (
        <TextInput
          type="search"
          aria-label={`Search ${table.label}`}
          placeholder="Search"
          leftSection={<Search size={14} />}
          maw={320}
          value={words}
          onChange={(event) => {
            setWords(event.target.value);
            setPage(0);
          }}
        />
      )}
      {shown.length ? <Rows {...table} rows={shown} /> : <Empty title="Nothing matches" />}
      <Pager
        summary={`${formatNumber(start + 1)} to ${formatNumber(start + shown.length)} of ${formatNumber(found.length)}`}
        previous={page > 0 ? () => setPage(page - 1) : undefined}
        next={page < last ? () => setPage(page + 1) : undefined}
      />
    </Stack>
  );
}

/** The cursor is in the address. The way back, which the API does not give, is in the history's state. */
function useCursor(name: string) {
  const [params, setParams] = useSearchParams();
  const state = (useLocation().state ?? {}) as Record<string, string[] | undefined>;
  const cursor = params.get(name) ?? undefined;
  const earlier = (cursor && state[name]) || [];
  function go(trail: string[]) {
    const [next, to] = [new URLSearchParams(params), trail.at(-1)];
    if (to) next.set(name, to);
    else next.delete(name);
    setParams(next, { state: { ...state, [name]: trail.slice(0, -1) } });
  }
  return { cursor, back: () => go(earlier), forward: (to: string) => go([...earlier, cursor ?? "", to]) };
}

type PagedTableProps<P extends ListPath> = TableProps<Item<P>> & { path: P; params?: Params<P>; poll?: number };

/** A list of the API, a page at a time, with its loading, empty and failed states. */
export function PagedTable<P extends ListPath>({ path, params, poll, ...table }: PagedTableProps<P>) {
  const { cursor, back, forward } = useCursor(`${table.label.toLowerCase().replaceAll(" ", "-")}-after`);
  const query = useLoad<Page<Item<P>>>(
    [path, params, "page", cursor],
    (client, signal) => getPage(client, path, params, { cursor, limit: PAGE_SIZE }, signal),
    { poll },
  );
  const next = query.data?.next;
  const empty = cursor ? <Empty title="Nothing further" /> : (table.empty ?? <Empty title="Nothing here yet" />);
  return (
    <Stack gap="sm">
      <QueryState query={query} empty={empty}>
        {({ items }) => <Rows {...table} rows={items} />}
      </QueryState>
      <Pager previous={cursor ? back : undefined} next={next ? () => forward(next) : undefined} />
    </Stack>
  );
}
