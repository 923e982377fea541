import { PasswordInput } from "@mantine/core";

import { type FieldProps, useField } from "./fields";

function checkLength(password: string) {
  const { length } = [...password];
  return length < 12 || length > 256 ? "Use from 12 to 256 characters." : undefined;
}

/** `isNew` is for one that is being chosen, which a password manager may then suggest. */
export function PasswordField<Values extends object>({
  isNew,
  autoFocus,
  ...props
}: FieldProps<Values, string> & { isNew?: boolean; autoFocus?: boolean }) {
  const { value, set, input } = useField({ required: true, ...props }, isNew ? checkLength : undefined);
  return (
    <PasswordInput
      {...input}
      {...{ name: props.name, value, autoFocus }}
      description={isNew && !input.error ? "At least 12 characters." : input.description}
      aria-invalid={Boolean(input.error)}
      autoComplete={isNew ? "new-password" : "current-password"}
      onChange={(event) => set(event.target.value)}
    />
  );
}
