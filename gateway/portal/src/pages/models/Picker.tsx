import { Button, FileButton } from "@mantine/core";
import { useRef } from "react";

interface Props {
  label: string;
  folder?: boolean;
  /** Takes several files. */
  multiple?: boolean;
  disabled?: boolean;
  onChoose: (files: File[]) => void;
}

export function Picker({ label, folder, multiple = folder, disabled, onChoose }: Props) {
  const reset = useRef<() => void>(null);
  // React's types lack this attribute.
  const inputProps: object = folder ? { webkitdirectory: "" } : {};
  return (
    <FileButton
      multiple={multiple}
      resetRef={reset}
      inputProps={inputProps}
      onChange={(files) => {
        onChoose([files ?? []].flat());
        // Otherwise choosing the same files again would be no change.
        reset.current?.();
      }}
    >
      {(props) => (
        <Button {...props} disabled={disabled} variant={folder ? "default" : "filled"}>
          {label}
        </Button>
      )}
    </FileButton>
  );
}
