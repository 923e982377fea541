// The parts of OpenAPI 3.1 that the server's document uses.

import { formatWord } from "@/kit";

export interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  description?: string;
  enum?: unknown[];
  default?: unknown;
  example?: unknown;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: boolean | Schema;
  items?: Schema;
  oneOf?: Schema[];
  allOf?: Schema[];
}

export interface Parameter {
  name: string;
  in: string;
  description?: string;
  required?: boolean;
  schema?: Schema;
}

/** By media type. */
export type Content = Record<string, { schema?: Schema }>;

interface OperationObject {
  operationId: string;
  tags?: string[];
  summary?: string;
  description?: string;
  parameters?: Parameter[];
  requestBody?: { content: Content };
  responses: Record<string, { description?: string; content?: Content }>;
  /** Any one of them will do. An empty one needs no credential. */
  security?: Record<string, string[]>[];
}

export interface Document {
  info: { version: string; description?: string };
  paths: Record<string, Record<string, OperationObject>>;
  components: { schemas: Record<string, Schema>; securitySchemes: Record<string, { description?: string }> };
}

export type Operation = OperationObject & { method: string; path: string; tag: string };

/** What most readers come for is first. Other tags follow by name. */
const FIRST_TAGS = ["inference", "models", "endpoints", "indexes", "jobs", "workspaces", "vms"];
const rankOf = (tag: string) => (tag === "operator" ? Infinity : FIRST_TAGS.indexOf(tag) + 1 || FIRST_TAGS.length + 1);

export function operationsOf({ paths }: Document): Operation[] {
  return Object.entries(paths)
    .flatMap(([path, item]) =>
      Object.entries(item).map(([method, it]) => ({
        ...it,
        method: method.toUpperCase(),
        path,
        tag: it.tags?.[0] ?? "other",
      })),
    )
    .sort((one, other) => rankOf(one.tag) - rankOf(other.tag) || one.tag.localeCompare(other.tag));
}

export function byTag(operations: Operation[]): [string, Operation[]][] {
  const tags = new Set(operations.map(({ tag }) => tag));
  return Array.from(tags, (tag) => [tag, operations.filter((operation) => operation.tag === tag)]);
}

export function search(operations: Operation[], text: string): Operation[] {
  const words = text.toLowerCase().split(/\s+/);
  return operations.filter(({ method, path, operationId, tag, summary, description }) => {
    const found = [method, path, operationId, tag, summary, description].join(" ").toLowerCase();
    return words.every((word) => found.includes(word));
  });
}

export const isPublic = ({ security = [{}] }: Operation) => security.some((way) => Object.keys(way).length === 0);

export const titleOf = (name: string) =>
  formatWord(name).replace(/\b(vm|gpu|ssh|csv|pdf|qps|tf|api)(?=s?\b)/gi, (word) => word.toUpperCase());
