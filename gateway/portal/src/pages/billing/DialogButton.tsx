import { Button } from "@mantine/core";
import { type ReactNode, useState } from "react";

/** A button that opens a dialog. */
export function DialogButton({
  label,
  compact,
  children,
}: {
  label: string;
  /** For a table's row. */
  compact?: boolean;
  children: (close: () => void) => ReactNode;
}) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant="default" size={compact ? "compact-sm" : "sm"} onClick={() => setOpen(true)}>
        {label}
      </Button>
      {open && children(() => setOpen(false))}
    </>
  );
}
