// What a stored vector and a search's hit both show.

import { Text } from "@mantine/core";

import type { Column } from "@/kit";

import { formatObject } from "./typed";
import { VectorLink } from "./VectorLink";
import type { Index, Vector } from "./words";

type Row = Pick<Vector, "id" | "text" | "metadata">;

/** A text or metadata can have 32 KiB. The id leads to all of it. */
const excerpt = (text?: string | null, className?: string) =>
  text ? (
    <Text className={className} lineClamp={3} style={{ overflowWrap: "anywhere" }}>
      {text}
    </Text>
  ) : null;

export const idColumn = ({ name }: Index): Column<Row> => ({
  header: "Id",
  cell: ({ id }) => <VectorLink name={name} id={id} />,
});

export const contentColumns: Column<Row>[] = [
  { header: "Text", cell: ({ text }) => excerpt(text) },
  { header: "Metadata", cell: ({ metadata }) => excerpt(formatObject(metadata), "mono") },
];
