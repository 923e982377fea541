// The limits that a plan has, and that a tenant can have apart from its plan.

import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";

import { Details, formatBytes, formatNumber, type FormState, NumberField, parseBytes, SizeField } from "@/kit";

type Name = keyof Schemas["Limits"];
export type LimitTexts = Record<Name, string>;

interface Limit {
  label: string;
  kind: "count" | "fraction" | "size";
  /** Null lifts it. */
  liftable?: true;
}

const LIMITS: Record<Name, Limit> = {
  requests_per_second: { label: "Requests per second", kind: "count", liftable: true },
  burst: { label: "Burst of requests", kind: "count", liftable: true },
  tokens_per_minute: { label: "Tokens per minute", kind: "count", liftable: true },
  concurrent_requests: { label: "Concurrent requests", kind: "count" },
  endpoints: { label: "Endpoints", kind: "count" },
  model_versions: { label: "Model versions", kind: "count" },
  storage_bytes: { label: "Models and indexes", kind: "size" },
  gpu: { label: "GPUs at once", kind: "fraction", liftable: true },
  cpu: { label: "Cores at once", kind: "fraction", liftable: true },
  memory_bytes: { label: "Memory at once", kind: "size", liftable: true },
  workloads: { label: "Active workloads", kind: "count" },
  disk_bytes: { label: "Disks and volumes", kind: "size" },
  keys: { label: "API keys", kind: "count" },
};
const NAMES = Object.keys(LIMITS) as Name[];
const UNITS = { TiB: 2 ** 40, TB: 1e12, GiB: 2 ** 30, GB: 1e9, MiB: 2 ** 20, MB: 1e6, KiB: 2 ** 10 };
export const MAX_COUNT = 2 ** 32 - 1;

/** Unlike `formatBytes` it never rounds, as the text is sent back. */
function exactSize(bytes: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => bytes % size === 0) ?? ["B", 1];
  return `${bytes / size} ${unit}`;
}

export function limitTexts(limits?: Schemas["Limits"]): LimitTexts {
  function text(name: Name) {
    const value = limits?.[name];
    if (value == null) return "";
    return LIMITS[name].kind === "size" ? exactSize(value) : String(value);
  }
  return Object.fromEntries(NAMES.map((name) => [name, text(name)])) as LimitTexts;
}

/** Only what differs from `before`, so that the rest stays as it is, or has its default. */
export function changedLimits(texts: LimitTexts, before = limitTexts()): Schemas["LimitsUpdate"] {
  const differs = (name: Name) => texts[name] !== before[name];
  // The server takes the rate and its burst as one.
  const pair: Name[] = ["requests_per_second", "burst"];
  const changed = NAMES.filter((name) => (pair.includes(name) ? pair.some(differs) : differs(name)));
  function read(name: Name) {
    if (texts[name] === "") return null;
    return LIMITS[name].kind === "size" ? parseBytes(texts[name]) : Number(texts[name]);
  }
  return Object.fromEntries(changed.map((name) => [name, read(name)]));
}

/** With `hasDefaults`, as a plan has, any field can be left empty. */
export function LimitFields<Values extends LimitTexts>(props: { form: FormState<Values>; hasDefaults?: boolean }) {
  // The form may have further fields, which are not touched here.
  const form = props.form as unknown as FormState<LimitTexts>;
  function field(name: Name) {
    const { label, kind, liftable } = LIMITS[name];
    const required = !liftable && !props.hasDefaults;
    const placeholder = liftable ? "No limit" : required ? undefined : "Default";
    const common = { form, name, label, required, placeholder, path: `limits.${name}` };
    if (name === "burst") {
      const check = () => (form.values.requests_per_second ? undefined : "A burst needs requests per second.");
      const burst = { ...common, check, placeholder: "One second's worth" };
      return <NumberField key={name} {...burst} integer min={1} max={MAX_COUNT} />;
    }
    if (kind === "size") return <SizeField key={name} {...common} />;
    const min = name === "requests_per_second" || name === "tokens_per_minute" ? 1 : 0;
    return <NumberField key={name} {...common} integer={kind === "count"} min={min} max={MAX_COUNT} />;
  }
  return <SimpleGrid cols={{ base: 2, sm: 3 }}>{NAMES.map(field)}</SimpleGrid>;
}

export function LimitDetails({ limits }: { limits: Schemas["Limits"] }) {
  function shown(name: Name) {
    const value = limits[name];
    if (value == null) return name === "burst" ? null : "No limit";
    return LIMITS[name].kind === "size" ? formatBytes(value) : formatNumber(value, 3);
  }
  return <Details items={Object.fromEntries(NAMES.map((name) => [LIMITS[name].label, shown(name)]))} />;
}
