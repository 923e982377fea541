// Reading a JSON Schema for people.

import type { Schema } from "./document";

export type Named = Record<string, Schema>;

/** A schema with its references followed and its parts joined. */
export type Resolved = Schema & { name?: string; nullable?: boolean };

export function resolve(schema: Schema, named: Named): Resolved {
  const { $ref, allOf, oneOf, type, ...own } = schema;
  if ($ref) {
    const name = $ref.slice($ref.lastIndexOf("/") + 1);
    return { ...resolve(named[name] ?? {}, named), ...own, name };
  }
  if (allOf) {
    const parts = allOf.map((part) => resolve(part, named));
    const properties = Object.fromEntries(parts.flatMap((part) => Object.entries(part.properties ?? {})));
    return { ...own, type: "object", properties, required: parts.flatMap((part) => part.required ?? []) };
  }
  if (oneOf) {
    const [first, ...others] = oneOf.filter((variant) => variant.type !== "null");
    const nullable = oneOf.some((variant) => variant.type === "null");
    if (!first) return { ...own, type: "null" };
    return { ...(others.length ? { oneOf: [first, ...others] } : resolve(first, named)), ...own, nullable };
  }
  const types = [type ?? []].flat();
  return { ...own, type: types.find((it) => it !== "null"), nullable: types.includes("null") };
}

/** What an array or a map holds. */
function elementOf({ items, additionalProperties }: Schema): Schema | undefined {
  return items ?? (typeof additionalProperties === "object" ? additionalProperties : undefined);
}

/** The schema itself, or what its arrays and maps hold in the end. */
export function innermost(schema: Schema, named: Named): Resolved {
  const resolved = resolve(schema, named);
  const element = elementOf(resolved);
  return element ? innermost(element, named) : resolved;
}

/** Such as "array of Price, or null". */
export function typeOf(schema: Schema, named: Named): string {
  const resolved = resolve(schema, named);
  const { name, type = "any", format, nullable, properties, oneOf } = resolved;
  const element = elementOf(resolved);
  const plain = type === "string" && format ? `string (${format})` : String(type);
  const own = properties || oneOf ? (name ?? "object") : plain;
  return (
    (element ? `${type === "array" ? "array" : "map"} of ${typeOf(element, named)}` : own) +
    (nullable ? " or null" : "")
  );
}

/** A value with only what is required. Where the document has no example, a text is its field's name in capitals. */
export function exampleOf(schema: Schema, named: Named, field = "value"): unknown {
  const { example, enum: choices, oneOf, type, items, properties = {}, required = [] } = resolve(schema, named);
  if (example !== undefined) return example;
  if (choices) return choices[0];
  if (oneOf?.[0]) return exampleOf(oneOf[0], named, field);
  if (type === "array") return items ? [exampleOf(items, named, field)] : [];
  if (type === "string") return field.toUpperCase();
  if (type === "boolean") return true;
  if (type === "integer" || type === "number") return 1;
  return Object.fromEntries(required.map((name) => [name, exampleOf(properties[name] ?? {}, named, name)]));
}
