import { Modal, type ModalProps } from "@mantine/core";
import { useEffect, useState } from "react";

/** Open for as long as it is rendered. Mantine gives the focus back only to a dialog that stays mounted. */
export function Dialog(props: Omit<ModalProps, "opened">) {
  const [opener] = useState(document.activeElement);
  useEffect(() => () => void (opener instanceof HTMLElement && opener.focus({ preventScroll: true })), [opener]);
  return <Modal opened returnFocus={false} {...props} />;
}
