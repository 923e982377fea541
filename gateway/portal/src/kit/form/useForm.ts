import { AnserError } from "anser";
import { type FormEvent, useState } from "react";
import { flushSync } from "react-dom";

import { useAction } from "../api";
import { messageOf } from "../states";

/** Thrown by `submit` to refuse one field's value. */
export class FieldError extends Error {
  readonly field: string;

  constructor(field: string, message: string) {
    super(message);
    this.field = field;
  }
}

interface ShownField {
  /** Its path in the request's body. */
  path: string;
  check: () => string | undefined;
}

/** A message may start with the API's name for a field, which is not its label. */
const API_NAME = /^([CG]pu|[A-Z][a-z]*_\w+)(?= (can|cannot|must|is) )/;

/** Only a field that is on the screen may take an error, or nobody would see it. */
function fieldAtFault(error: unknown, fields: Map<string, ShownField>): string | undefined {
  if (error instanceof FieldError) return fields.has(error.field) ? error.field : undefined;
  if (!(error instanceof AnserError)) return undefined;
  const find = (test: (path: string) => boolean) => [...fields].find(([, { path }]) => test(path))?.[0];
  const { field, code, message } = error;
  if (field) {
    const dotted = `.${field.replaceAll("[", ".")}.`;
    return find((path) => path === field) ?? find((path) => dotted.includes(`.${path}.`));
  }
  if (code === "already_exists") return find((path) => path === "name" || path === "email");
  if (code !== "invalid_request") return undefined;
  // What is quoted is the user's own text.
  const words = message
    .toLowerCase()
    .replace(/'[^']*'/g, "")
    .split(/\W+/);
  const named = (word: string) => (path: string) =>
    [word, `${word}s`, `${word}_bytes`].includes(path.split(".").at(-1) ?? "");
  return words.map((word) => find(named(word))).find(Boolean);
}

interface FormOptions<Values, Result> {
  initial: Values;
  submit: (values: Values) => Promise<Result>;
  onDone?: (result: Result) => void;
}

export function useForm<Values extends object, Result = unknown>({
  initial,
  submit,
  onDone,
}: FormOptions<Values, Result>) {
  const [values, setValues] = useState(initial);
  const [errors, setErrors] = useState<Record<string, string | undefined>>({});
  const [failure, setFailure] = useState<unknown>();
  const [fields] = useState(() => new Map<string, ShownField>());
  const action = useAction(submit);

  /** From the value as it is now, which a `submit` that is under way does not see. */
  function update<Name extends keyof Values>(name: Name, change: (value: Values[Name]) => Values[Name]) {
    setValues((old) => ({ ...old, [name]: change(old[name]) }));
  }

  function set<Name extends keyof Values>(name: Name, value: Values[Name]) {
    update(name, () => value);
    setErrors((old) => ({ ...old, [name]: undefined }));
    if (action.isSuccess) action.reset();
  }

  async function onSubmit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    // React would pass it on to a form around this one's dialog.
    event.stopPropagation();
    if (action.isPending) return;
    const element = event.currentTarget;
    function show(found: typeof errors) {
      flushSync(() => setErrors(found));
      const input = element.querySelector<HTMLElement>("[aria-invalid=true]");
      if (input) input.focus();
      // A field of several inputs marks none of them.
      else element.querySelector(".mantine-InputWrapper-error")?.scrollIntoView({ block: "center" });
    }
    const found = Object.fromEntries([...fields].map(([name, { check }]) => [name, check()]));
    setFailure(undefined);
    show(found);
    if (Object.values(found).some(Boolean)) return;
    try {
      const result = await action.mutateAsync(values);
      onDone?.(result);
    } catch (error) {
      const field = fieldAtFault(error, fields);
      if (field) show({ [field]: messageOf(error).replace(API_NAME, "This") });
      else setFailure(error);
    }
  }

  const reset = () => setValues(initial);
  return {
    values,
    set,
    update,
    reset,
    errors,
    failure,
    fields,
    onSubmit,
    pending: action.isPending,
    succeeded: action.isSuccess,
  };
}

export type FormState<Values extends object> = ReturnType<typeof useForm<Values>>;
