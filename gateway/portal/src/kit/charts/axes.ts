export const MARGIN = { top: 8, right: 8, bottom: 28, left: 64 };
export const LABEL = { fontSize: 11, fontFamily: "inherit", fill: "var(--mantine-color-dimmed)" };
