import { Button, Group, Stack, Text, Title } from "@mantine/core";
import type { Tensor } from "anser";
import { memo } from "react";

import { CodeBlock, DataTable, formatNumber, Loading, saveFile, Section } from "@/kit";

import { formatShape } from "../../models/SignatureTable";
import { formatMs } from "../endpoint";
import { literal, type Value } from "../tensors/datatypes";
import { formatTensor } from "../tensors/text";

export interface Run {
  outputs: Record<string, Tensor>;
  milliseconds: number;
  /** What an embedding model was given. */
  texts?: string[];
}

const MAX_SHOWN_VALUES = 4096;

/** The fewest digits that are still this 32-bit float, so that 0.1 does not read 0.10000000149011612. */
function shortest(value: number): number {
  const rounded = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return rounded.find((it) => Math.fround(it) === value) ?? value;
}

function valuesOf({ data }: Tensor, limit?: number): Value[] {
  const values = Array.from<Value>(data.slice(0, limit));
  return data instanceof Float32Array ? (values as number[]).map(shortest) : values;
}

/** It is not drawn again for each key that is typed beside it. */
export const Answer = memo(function Answer({ run, pending }: { run?: Run; pending: boolean }) {
  if (!run) {
    return (
      <Section title="Answer" panel>
        {pending ? (
          <Loading />
        ) : (
          <Text c="dimmed">Run the model to see its outputs. A run is billed as any request is.</Text>
        )}
      </Section>
    );
  }
  const { outputs, milliseconds, texts } = run;
  return (
    <Section title="Answer" panel>
      <Text role="status" c="var(--good)">
        Answered in {formatMs(milliseconds)}, with the trip from this browser.
      </Text>
      {texts && texts.length > 1 && outputs.embedding && <Similarities texts={texts} embedding={outputs.embedding} />}
      {Object.entries(outputs).map(([name, tensor]) => (
        <Output key={name} name={name} tensor={tensor} />
      ))}
    </Section>
  );
});

function Output({ name, tensor }: { name: string; tensor: Tensor }) {
  const { datatype, shape, data } = tensor;
  const whole = () => formatTensor({ shape, values: valuesOf(tensor) });
  const isLong = data.length > MAX_SHOWN_VALUES;
  return (
    <Stack gap={4} role="group" aria-label={`Output ${name}`}>
      <Title order={3} style={{ overflowWrap: "anywhere" }}>
        {name}{" "}
        <Text span size="xs" c="dimmed">
          {datatype} {formatShape(shape)}
        </Text>
      </Title>
      <CodeBlock wrap code={isLong ? `${valuesOf(tensor, 100).map(literal).join(", ")}, …` : whole()} />
      {isLong && (
        <Group>
          <Button variant="default" size="compact-sm" onClick={() => saveFile(`${name}.json`, new Blob([whole()]))}>
            Download all {formatNumber(data.length)} values
          </Button>
        </Group>
      )}
    </Stack>
  );
}

/** The vectors have a length of 1, so their product is their cosine. */
function Similarities({ texts, embedding }: { texts: string[]; embedding: Tensor }) {
  const vectors = embedding.data as Float32Array;
  const width = vectors.length / texts.length;
  const cosine = (row: number) =>
    vectors.subarray(0, width).reduce((sum, value, at) => sum + value * (vectors[row * width + at] ?? 0), 0);
  return (
    <DataTable
      label="Similarity"
      rows={texts.map((text, row) => ({ text, row }))}
      rowKey={({ row }) => row}
      columns={[
        { header: "Text", cell: ({ text }) => text },
        { header: "Cosine with the first", cell: ({ row }) => cosine(row).toFixed(3), align: "right" },
      ]}
    />
  );
}
