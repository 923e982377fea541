import { Button, Group, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { Plus, Search } from "lucide-react";
import { useState } from "react";

import {
  type Column,
  ConfirmButton,
  DataTable,
  DialogButton,
  Empty,
  PagedTable,
  QueryState,
  useCan,
  useClient,
  useLoad,
} from "@/kit";

import { contentColumns, idColumn } from "./columns";
import { findVector } from "./stored";
import type { Index, Vector } from "./words";
import { WriteDialog } from "./WriteDialog";

const SHOWN_VALUES = 3;

function firstValues({ vector }: Vector): string {
  const shown = (vector ?? []).slice(0, SHOWN_VALUES).map((value) => Number(value.toPrecision(3)));
  return [...shown, ...(shown.length < (vector?.length ?? 0) ? ["…"] : [])].join(", ");
}

interface Props {
  index: Index;
  /** Unless the user may not search. */
  findSimilar?: (id: string) => void;
}

function RowActions({ index, findSimilar, stored }: Props & { stored: Vector }) {
  const { api } = useClient();
  const canWrite = useCan()("deploy");
  const [{ name }, { id }] = [index, stored];
  return (
    <>
      {findSimilar && (
        <Button variant="default" size="compact-sm" onClick={() => findSimilar(id)}>
          Find similar
        </Button>
      )}
      {canWrite && (
        <>
          <DialogButton
            size="compact-sm"
            dialog={(close) => <WriteDialog index={index} stored={stored} onClose={close} />}
          >
            Edit
          </DialogButton>
          <ConfirmButton
            label="Delete"
            title="Delete this vector?"
            confirm="Delete vector"
            onConfirm={() => api.DELETE("/api/v1/indexes/{name}/vectors/{id}", { params: { path: { name, id } } })}
          >
            <code className="mono" style={{ overflowWrap: "anywhere" }}>
              {id}
            </code>{" "}
            is deleted with its text and metadata. This cannot be undone.
          </ConfirmButton>
        </>
      )}
    </>
  );
}

export function Vectors({ index, findSimilar }: Props) {
  const { name } = index;
  const canWrite = useCan()("deploy");
  const [typed, setTyped] = useState("");
  const [id] = useDebouncedValue(typed, 200);
  const lookedUp = useLoad(["vector, if any", name, id], (client, signal) => findVector(client, name, id, signal), {
    enabled: id !== "",
  });
  const columns: Column<Vector>[] = [
    idColumn(index),
    ...contentColumns,
    { header: "Values", cell: firstValues, secondary: true },
  ];
  const table = {
    label: "Vectors",
    columns,
    rowKey: (stored: Vector) => stored.id,
    actions: (canWrite || findSimilar) && ((stored: Vector) => <RowActions {...{ index, findSimilar, stored }} />),
  };
  return (
    <>
      <Group justify="space-between" gap="xs">
        <TextInput
          type="search"
          aria-label="Look up an id"
          placeholder="Look up an id"
          autoCapitalize="none"
          leftSection={<Search size={14} />}
          flex="1 1 160px"
          maw={320}
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
        {canWrite && (
          <DialogButton
            variant="filled"
            leftSection={<Plus size={16} />}
            dialog={(close) => <WriteDialog index={index} onClose={close} />}
          >
            Add a vector
          </DialogButton>
        )}
      </Group>
      {id ? (
        <QueryState query={lookedUp}>
          {(stored) => (
            <DataTable {...table} rows={stored ? [stored] : []} empty={<Empty title="No vector has this id" />} />
          )}
        </QueryState>
      ) : (
        <PagedTable
          {...table}
          path="/api/v1/indexes/{name}/vectors"
          params={{ path: { name } }}
          empty={
            <Empty title="No vectors yet">{canWrite && "Add one here, or import a file as the tab Code shows."}</Empty>
          }
        />
      )}
    </>
  );
}
