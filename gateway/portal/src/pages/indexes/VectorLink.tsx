import { Anchor, Stack, Text } from "@mantine/core";
import { useState } from "react";

import { CodeBlock, Dialog, QueryState, Section, useGet } from "@/kit";

import { formatObject, formatVector } from "./typed";

interface Props {
  /** The index's. */
  name: string;
  id: string;
}

function StoredVector({ name, id }: Props) {
  const query = useGet("/api/v1/indexes/{name}/vectors/{id}", { params: { path: { name, id } } });
  return (
    <QueryState query={query}>
      {({ text, metadata, vector }) => {
        const parts = { Id: id, Text: text, Metadata: formatObject(metadata, 2), Values: formatVector(vector ?? []) };
        return (
          <Stack>
            {Object.entries(parts).map(
              ([title, code]) =>
                code && (
                  <Section key={title} title={title}>
                    <CodeBlock code={code} wrap />
                  </Section>
                ),
            )}
          </Stack>
        );
      }}
    </QueryState>
  );
}

/** An id, which opens all that is stored under it. */
export function VectorLink({ name, id }: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Anchor
        component="button"
        type="button"
        ta="left"
        miw="6ch"
        style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}
        onClick={() => setOpen(true)}
      >
        <Text span inherit lineClamp={3}>
          {id}
        </Text>
      </Anchor>
      {open && (
        <Dialog title="Stored vector" size="lg" onClose={() => setOpen(false)}>
          <StoredVector name={name} id={id} />
        </Dialog>
      )}
    </>
  );
}
