import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";
import type { ReactNode } from "react";

import {
  type FieldProps,
  formatBytes,
  type FormState,
  type Pairs,
  PairsField,
  parseBytes,
  SelectField,
  SizeField,
} from "@/kit";

import { ISOLATIONS } from "../workload";

const MIN_DISK_BYTES = 16 * 2 ** 20;

export type IsolationChoice = Schemas["Isolation"] | "";

/** For fields that several forms share. TypeScript cannot tell that a form with further values serves as well. */
export const partOf = <Part extends object, Whole extends Part>(form: FormState<Whole>) =>
  form as unknown as FormState<Part>;

export function Columns({ children }: { children: ReactNode }) {
  return (
    <SimpleGrid cols={{ base: 1, xs: 2 }} verticalSpacing="sm">
      {children}
    </SimpleGrid>
  );
}

export function DiskField<Values extends object>({
  least = MIN_DISK_BYTES,
  ...props
}: FieldProps<Values, string> & { least?: number }) {
  const check = (text: string) =>
    (parseBytes(text) ?? 0) < least ? `Enter at least ${formatBytes(least)}.` : undefined;
  return <SizeField required {...props} check={check} />;
}

export function IsolationField<Values extends object>(
  props: FieldProps<Values, string> & { offers?: Schemas["Offer"][] },
) {
  const options = Object.entries(ISOLATIONS)
    .filter(([value]) => props.offers?.some(({ isolation }) => isolation === value) ?? true)
    .map(([value, label]) => ({ value, label }));
  return <SelectField {...props} placeholder="The server's default" options={options} />;
}

export function checkVariables(pairs: Pairs) {
  const [wrong] = pairs.find(([name]) => !/^[A-Za-z_]\w{0,199}$/.test(name)) ?? [];
  return wrong && `${wrong} cannot name a variable. Use letters, digits and _, and do not start with a digit.`;
}

/** Variables, each with the secret that holds its value. */
export function SecretsField<Values extends object>({
  secrets,
  ...props
}: FieldProps<Values, Pairs> & { secrets: string[] }) {
  const none = secrets.length === 0;
  return (
    <PairsField
      {...props}
      noun="secret"
      options={secrets}
      check={checkVariables}
      disabled={none}
      description={none ? "You have no secrets yet. Set them on the page Secrets." : props.description}
    />
  );
}
