import { Button, Group, type ModalProps, Stack, Text } from "@mantine/core";
import { type ReactNode, useEffect, useRef } from "react";

import { Dialog } from "../Dialog";
import { ErrorNotice } from "../states";
import type { FormState } from "./useForm";

interface FormProps<Values extends object> {
  form: FormState<Values>;
  /** The button's verb. */
  submit: string;
  children: ReactNode;
  onCancel?: () => void;
  /** For a form that stays on its page, such as "Saved". */
  success?: string;
  /** One button of the form's width, as on the signed-out pages. */
  wide?: boolean;
}

export function Form<Values extends object>({ form, submit, children, onCancel, success, wide }: FormProps<Values>) {
  const element = useRef<HTMLFormElement>(null);
  useEffect(() => {
    if (form.failure) element.current?.querySelector("[role=alert]")?.scrollIntoView({ block: "center" });
  }, [form.failure]);
  return (
    <form ref={element} onSubmit={form.onSubmit} noValidate>
      <Stack>
        <ErrorNotice error={form.failure} />
        {children}
        <Group justify="flex-end" gap="xs">
          {success && form.succeeded && (
            <Text role="status" c="var(--good)">
              {success}
            </Text>
          )}
          {onCancel && (
            <Button variant="default" disabled={form.pending} onClick={onCancel}>
              Cancel
            </Button>
          )}
          <Button type="submit" loading={form.pending} fullWidth={wide}>
            {submit}
          </Button>
        </Group>
      </Stack>
    </form>
  );
}

type DialogProps<Values extends object> = FormProps<Values> & {
  title: string;
  onClose: () => void;
  size?: ModalProps["size"];
};

/** Open for as long as it is rendered. A stray click does not lose what was typed. */
export function FormDialog<Values extends object>({ title, onClose, size, ...props }: DialogProps<Values>) {
  return (
    <Dialog title={title} size={size} closeOnClickOutside={false} onClose={() => props.form.pending || onClose()}>
      <Form {...props} onCancel={onClose} />
    </Dialog>
  );
}
