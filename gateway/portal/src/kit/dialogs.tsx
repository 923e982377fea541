import { Button, type ButtonProps, Group, Stack, TextInput } from "@mantine/core";
import { type ReactNode, useState } from "react";

import { useAction } from "./api";
import { CodeBlock } from "./code";
import { Dialog } from "./Dialog";
import { ErrorNotice, Notice } from "./states";

interface ConfirmProps {
  title: string;
  /** What will happen. */
  children: ReactNode;
  /** The button's verb. */
  confirm: string;
  onConfirm: () => Promise<unknown>;
  /** For what loses data: a name that must be typed first. */
  typeToConfirm?: string;
  danger?: boolean;
}

/** Open for as long as it is rendered. */
export function ConfirmDialog({
  title,
  children,
  confirm,
  onConfirm,
  typeToConfirm,
  danger = true,
  onClose,
}: ConfirmProps & { onClose: () => void }) {
  const action = useAction(onConfirm);
  const [typed, setTyped] = useState("");
  return (
    <Dialog title={title} onClose={() => action.isPending || onClose()}>
      <Stack>
        <div>{children}</div>
        {typeToConfirm && (
          <TextInput
            label={`Type ${typeToConfirm} to confirm`}
            autoComplete="off"
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
          />
        )}
        <ErrorNotice error={action.error} />
        <Group justify="flex-end" gap="xs">
          <Button variant="default" disabled={action.isPending} onClick={onClose} data-autofocus>
            Cancel
          </Button>
          <Button
            color={danger ? "red" : undefined}
            loading={action.isPending}
            disabled={typed !== (typeToConfirm ?? "")}
            onClick={() => action.mutate(undefined, { onSuccess: onClose })}
          >
            {confirm}
          </Button>
        </Group>
      </Stack>
    </Dialog>
  );
}

export function DialogButton({ dialog, ...button }: ButtonProps & { dialog: (close: () => void) => ReactNode }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant="default" {...button} onClick={() => setOpen(true)} />
      {open && dialog(() => setOpen(false))}
    </>
  );
}

/** A button that asks first. Its size suits a table's row; give `size="sm"` in a page's header. */
export function ConfirmButton({
  label,
  size = "compact-sm",
  ...dialog
}: ConfirmProps & { label?: string; size?: ButtonProps["size"] }) {
  return (
    <DialogButton size={size} dialog={(close) => <ConfirmDialog {...dialog} onClose={close} />}>
      {label ?? dialog.confirm}
    </DialogButton>
  );
}

/** For a key or a link that the server shows once. A stray click does not close it. */
export function SecretDialog({
  title,
  secret,
  children,
  onClose,
}: {
  title: string;
  secret: string;
  children?: ReactNode;
  onClose: () => void;
}) {
  return (
    <Dialog
      title={title}
      size="lg"
      onClose={onClose}
      closeOnClickOutside={false}
      closeOnEscape={false}
      withCloseButton={false}
    >
      <Stack>
        <Notice tone="warning">Copy it now. It will not be shown again.</Notice>
        <div data-testid="secret">
          <CodeBlock code={secret} wrap />
        </div>
        {children}
        <Group justify="flex-end">
          <Button onClick={onClose}>Done</Button>
        </Group>
      </Stack>
    </Dialog>
  );
}
