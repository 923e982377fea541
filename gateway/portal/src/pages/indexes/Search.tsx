import { Button, SimpleGrid } from "@mantine/core";
import { useEffect, useRef } from "react";

import {
  DataTable,
  Empty,
  Form,
  formatMetric,
  NumberField,
  Section,
  SelectField,
  TextAreaField,
  TextField,
} from "@/kit";

import { counted, formatMs } from "../endpoints/endpoint";
import { contentColumns, idColumn } from "./columns";
import { type Found, MAX_K, type SearchState } from "./useSearch";
import { VectorField } from "./VectorField";
import { type Index, METRICS } from "./words";

const BY_TEXT = { value: "text", label: "A text" };
const BY_VECTOR = [
  { value: "vector", label: "A vector" },
  { value: "id", label: "A stored vector" },
];

export function Search({ index, search }: { index: Index; search: SearchState }) {
  const { form, found, findSimilar, isDue, setDue } = search;
  const { by } = form.values;
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!isDue) return;
    // A form cannot be sent while React is rendering.
    const timer = setTimeout(() => {
      setDue(false);
      frame.current?.querySelector("form")?.requestSubmit();
    });
    return () => clearTimeout(timer);
  }, [isDue, setDue]);
  return (
    <>
      <div className="panel" ref={frame}>
        <Form form={form} submit="Search">
          {by === "text" && <TextField form={form} name="text" label="Text" type="search" required />}
          {by === "vector" && <VectorField form={form} name="vector" dimension={index.dimension} />}
          {by === "id" && <TextField form={form} name="id" label="Id" required />}
          <SimpleGrid cols={{ base: 1, md: 2 }}>
            <SimpleGrid cols={2}>
              <SelectField
                form={form}
                name="by"
                label="Search with"
                options={index.embeddings_endpoint ? [BY_TEXT, ...BY_VECTOR] : BY_VECTOR}
              />
              <NumberField form={form} name="k" label="How many (k)" required integer min={1} max={MAX_K} />
            </SimpleGrid>
            <TextAreaField
              form={form}
              name="filter"
              label="Filter"
              description='JSON, such as {"lang": "en", "year": {"$gte": 2020}}.'
              rows={2}
              mono
            />
          </SimpleGrid>
        </Form>
      </div>
      {found && <Results index={index} found={found} findSimilar={findSimilar} />}
    </>
  );
}

function Results({ index, found, findSimilar }: { index: Index; found: Found; findSimilar: (id: string) => void }) {
  const { hits, like, milliseconds } = found;
  const { label, nearer } = METRICS[index.metric];
  const others = like ? ", without the vector itself" : "";
  const summary = `${counted(hits.length, "result")} in ${formatMs(milliseconds)}${others}. ${label}: ${nearer} is nearer.`;
  return (
    <Section title="Results" description={<span role="status">{summary}</span>}>
      <DataTable
        label="Results"
        rows={hits}
        rowKey={({ id }) => id}
        columns={[
          idColumn(index),
          { header: "Score", cell: ({ score }) => formatMetric(score), align: "right" },
          ...contentColumns,
        ]}
        actions={({ id }) => (
          <Button variant="default" size="compact-sm" onClick={() => findSimilar(id)}>
            Find similar
          </Button>
        )}
        empty={<Empty title={index.count ? "Nothing matches" : "The index has no vectors yet"} />}
      />
    </Section>
  );
}
