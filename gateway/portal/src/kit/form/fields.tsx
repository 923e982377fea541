import {
  ActionIcon,
  Button,
  Checkbox,
  Group,
  Input,
  NativeSelect,
  Stack,
  Textarea,
  TextInput,
  type TextInputProps,
} from "@mantine/core";
import { Plus, X } from "lucide-react";
import { type ReactNode, useEffect } from "react";

import { parseBytes } from "../format";
import { useServerInfo } from "../session";
import type { FormState } from "./useForm";

export interface FieldProps<Values extends object, Value> {
  form: FormState<Values>;
  name: { [Name in keyof Values & string]: Values[Name] extends Value ? Name : never }[keyof Values & string];
  label: string;
  description?: ReactNode;
  required?: boolean;
  disabled?: boolean;
  /** Its path in the request's body, where that does not end in `name`. */
  path?: string;
  /** Returns what is wrong with a value that is not empty. */
  check?: (value: Value) => string | undefined;
}

/** Joins an input to its form. Use it to build a field of your own. */
export function useField<Values extends object, Value>(
  props: FieldProps<Values, Value>,
  builtIn?: (value: Value) => string | undefined,
) {
  const { form, name, label, description, required, disabled, path = name, check } = props;
  const value = form.values[name] as Value;
  useEffect(() => {
    const empty = value === "" || value == null || (Array.isArray(value) && value.length === 0);
    const missing = required ? "This is required." : undefined;
    form.fields.set(name, { path, check: () => (empty ? missing : (builtIn?.(value) ?? check?.(value))) });
    return () => void form.fields.delete(name);
  });
  const set = (next: Value) => form.set(name, next as Values[typeof name]);
  return {
    value,
    set,
    input: { label, description, required, disabled, withAsterisk: false, error: form.errors[name] },
  };
}

type TextProps<Values extends object> = FieldProps<Values, string> &
  Pick<TextInputProps, "type" | "placeholder" | "autoComplete" | "inputMode" | "readOnly"> & {
    autoFocus?: boolean;
    /** Shown within the field's end. */
    unit?: string;
  };

function Line<Values extends object>({
  builtIn,
  ...props
}: TextProps<Values> & { builtIn?: (text: string) => string | undefined }) {
  const { value, set, input } = useField(props, builtIn);
  const { name, type, placeholder, autoComplete = "off", inputMode, readOnly, autoFocus, unit } = props;
  return (
    <TextInput
      {...input}
      {...{ name, type, placeholder, autoComplete, inputMode, readOnly, autoFocus, value }}
      data-autofocus={autoFocus || undefined}
      autoCapitalize="none"
      spellCheck={false}
      rightSection={unit}
      rightSectionWidth={unit && `calc(${unit.length}ch + 24px)`}
      onChange={(event) => set(event.target.value)}
    />
  );
}

const matching = (pattern: RegExp, message: string) => (text: string) => (pattern.test(text) ? undefined : message);

const checkName = matching(
  /^[A-Za-z0-9][\w.-]{0,127}$/,
  "Use up to 128 letters, digits, _, - and ., and start with a letter or digit.",
);

export function TextField<Values extends object>(props: TextProps<Values>) {
  return <Line {...props} />;
}

export function NameField<Values extends object>(props: TextProps<Values>) {
  return <Line required {...props} builtIn={checkName} />;
}

export function EmailField<Values extends object>(props: TextProps<Values>) {
  const builtIn = matching(/^[^\s@]+@[^\s@]+$/, "Enter an email address.");
  return <Line required type="email" {...props} builtIn={builtIn} />;
}

/** The value is the text as typed: send `optional(value, Number)`. */
export function NumberField<Values extends object>({
  min = 0,
  max = Infinity,
  integer,
  ...props
}: TextProps<Values> & { min?: number; max?: number; integer?: boolean }) {
  function builtIn(text: string) {
    if (!(integer ? /^-?\d+$/ : /^-?\d*\.?\d+$/).test(text))
      return integer ? "Enter a whole number." : "Enter a number.";
    if (Number(text) < min) return `Enter at least ${min}.`;
    return Number(text) > max ? `Enter at most ${max}.` : undefined;
  }
  return <Line inputMode={integer ? "numeric" : "decimal"} {...props} builtIn={builtIn} />;
}

/** The value is the text as typed: send `parseBytes(value)`. */
export function SizeField<Values extends object>(props: TextProps<Values>) {
  return (
    <Line
      {...props}
      builtIn={(text) => (parseBytes(text) === undefined ? "Enter a size with its unit, such as 2 GiB." : undefined)}
    />
  );
}

/** The value is a decimal string, to be sent as it is. */
export function MoneyField<Values extends object>(props: TextProps<Values>) {
  const builtIn = matching(/^\d+(\.\d{1,12})?$/, "Enter an amount, such as 12.50.");
  return <Line inputMode="decimal" unit={useServerInfo().currency.toUpperCase()} {...props} builtIn={builtIn} />;
}

export function TextAreaField<Values extends object>(
  props: FieldProps<Values, string> & { rows?: number; placeholder?: string; mono?: boolean },
) {
  const { value, set, input } = useField(props);
  const { rows = 4, placeholder, mono } = props;
  return (
    <Textarea
      {...input}
      {...{ rows, placeholder, value }}
      resize="vertical"
      spellCheck={false}
      styles={mono ? { input: { fontFamily: "var(--mantine-font-family-monospace)" } } : undefined}
      onChange={(event) => set(event.target.value)}
    />
  );
}

export type Option = string | { value: string; label: string };

/** With `placeholder`, the empty value is a choice of that name. */
export function SelectField<Values extends object>(
  props: FieldProps<Values, string> & { options: Option[]; placeholder?: string },
) {
  const { value, set, input } = useField(props);
  const data = props.placeholder ? [{ value: "", label: props.placeholder }, ...props.options] : props.options;
  return <NativeSelect {...input} data={data} value={value} onChange={(event) => set(event.target.value)} />;
}

export function CheckboxField<Values extends object>(props: FieldProps<Values, boolean>) {
  const { value, set, input } = useField(props);
  const { label, description, disabled, error } = input;
  return (
    <Checkbox
      {...{ label, description, disabled, error }}
      checked={value}
      onChange={(event) => set(event.target.checked)}
    />
  );
}

export function CheckboxesField<Values extends object>(
  props: FieldProps<Values, string[]> & { options: { value: string; label: string; description?: string }[] },
) {
  const { value, set, input } = useField(props);
  const { label, description, disabled, error } = input;
  return (
    <Checkbox.Group {...{ label, description, error }} value={value} onChange={set}>
      <Stack gap={8} my={6}>
        {props.options.map((option) => (
          <Checkbox key={option.value} {...option} disabled={disabled} />
        ))}
      </Stack>
    </Checkbox.Group>
  );
}

export type Pairs = [string, string][];

function checkPairs(pairs: Pairs) {
  if (pairs.some(([key]) => !key)) return "Give each one a name, or remove it.";
  return new Set(pairs.map(([key]) => key)).size < pairs.length ? "A name appears twice." : undefined;
}

/** Send `Object.fromEntries(value)`. With `options`, each value is one of them. */
export function PairsField<Values extends object>(
  props: FieldProps<Values, Pairs> & { noun: string; options?: string[] },
) {
  const { value: pairs, set, input } = useField(props, checkPairs);
  const { noun, options } = props;
  return (
    <Input.Wrapper label={input.label} description={input.description} error={input.error} labelElement="div">
      <Stack gap={6} my={4} align="flex-start">
        {pairs.map(([key, value], index) => {
          const valueProps = {
            "aria-label": `Value of ${noun} ${index + 1}`,
            flex: 1,
            value,
            onChange: (event: { target: { value: string } }) => set(pairs.with(index, [key, event.target.value])),
          };
          return (
            <Group key={index} gap={6} wrap="nowrap" w="100%">
              <TextInput
                aria-label={`Name of ${noun} ${index + 1}`}
                placeholder="Name"
                flex={1}
                value={key}
                onChange={(event) => set(pairs.with(index, [event.target.value, value]))}
              />
              {options ? (
                <NativeSelect {...valueProps} data={options} />
              ) : (
                <TextInput {...valueProps} placeholder="Value" />
              )}
              <ActionIcon
                variant="subtle"
                color="gray"
                aria-label={`Remove ${noun} ${index + 1}`}
                onClick={() => set(pairs.toSpliced(index, 1))}
              >
                <X size={14} />
              </ActionIcon>
            </Group>
          );
        })}
        <Button
          variant="default"
          size="xs"
          leftSection={<Plus size={14} />}
          disabled={input.disabled}
          onClick={() => set([...pairs, ["", options?.[0] ?? ""]])}
        >
          Add {noun}
        </Button>
      </Stack>
    </Input.Wrapper>
  );
}

/** An empty field is left out of a request. */
export function optional(text: string): string | undefined;
export function optional<T>(text: string, read: (text: string) => T): T | undefined;
export function optional(text: string, read = (given: string): unknown => given) {
  return text === "" ? undefined : read(text);
}

export function LabelsField<Values extends object>(props: Omit<FieldProps<Values, Pairs>, "label">) {
  const check = (pairs: Pairs) => pairs.map(([name]) => checkName(name)).find(Boolean);
  return (
    <PairsField {...props} label="Labels" noun="label" check={check} description="Usage can be grouped by them." />
  );
}
