import { Code, Group, Stack, Text } from "@mantine/core";
import { useState } from "react";

import type { Schema } from "./document";
import { Prose } from "./parts";
import { innermost, type Named, resolve, typeOf } from "./schemas";

interface Props {
  schema: Schema;
  named: Named;
}

/** An object's fields, or those of each form that it can take. */
export function Fields({ schema, named }: Props) {
  const { oneOf, properties = {}, required = [] } = innermost(schema, named);
  if (oneOf) {
    return oneOf.map((variant, index) => (
      <Stack key={index} gap={4} mt="xs">
        <Text c="dimmed">
          {index === 0 ? "Either" : "Or"} {typeOf(variant, named)}
        </Text>
        <Fields schema={variant} named={named} />
      </Stack>
    ));
  }
  const fields = Object.entries(properties).map(([name, field]) => ({
    name,
    schema: field,
    required: required.includes(name),
  }));
  return (
    <FieldList named={named} fields={fields.sort((one, other) => Number(other.required) - Number(one.required))} />
  );
}

interface FieldOf {
  name: string;
  schema: Schema;
  required?: boolean;
  description?: string;
}

export function FieldList({ fields, named }: { fields: FieldOf[]; named: Named }) {
  if (fields.length === 0) return null;
  return (
    <ul className="reference-list">
      {fields.map((field) => (
        <Field key={field.name} {...field} named={named} />
      ))}
    </ul>
  );
}

function Field({ name, schema, named, required, description }: FieldOf & Props) {
  const [open, setOpen] = useState(false);
  const resolved = resolve(schema, named);
  const inner = innermost(schema, named);
  const text = description ?? resolved.description;
  return (
    <li className="reference-row">
      <Group gap="2px 8px" align="baseline">
        <b className="mono">{name}</b>
        <Text span size="xs" c="dimmed">
          {typeOf(schema, named)}
          {resolved.default != null && `, by default ${JSON.stringify(resolved.default)}`}
        </Text>
        {required && (
          <Text span size="xs" c="var(--warning)">
            required
          </Text>
        )}
      </Group>
      {text && (
        <Text>
          <Prose text={text} />
        </Text>
      )}
      {inner.enum && (
        <Group gap={4} mt={4}>
          {inner.enum.map((choice) => (
            <Code key={String(choice)}>{JSON.stringify(choice)}</Code>
          ))}
        </Group>
      )}
      {(inner.properties ?? inner.oneOf) && (
        // Drawn only when open, as a schema may hold itself.
        <details onToggle={(event) => setOpen(event.currentTarget.open)}>
          <summary>Fields of {name}</summary>
          {open && <Fields schema={schema} named={named} />}
        </details>
      )}
    </li>
  );
}
