import { Text } from "@mantine/core";
import type { ReactNode } from "react";

export function Footnote({ children }: { children: ReactNode }) {
  return (
    <Text c="dimmed" ta="center">
      {children}
    </Text>
  );
}
