import { createTheme, type CSSVariablesResolver } from "@mantine/core";

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: 8,
  defaultRadius: 6,
  cursorType: "pointer",
  respectReducedMotion: true,
  fontSizes: { xs: "0.75rem", sm: "0.875rem", md: "0.875rem", lg: "1rem", xl: "1.25rem" },
  headings: {
    fontWeight: "600",
    sizes: { h1: { fontSize: "1.375rem" }, h2: { fontSize: "1rem" }, h3: { fontSize: "0.875rem" } },
  },
  colors: {
    dark: [
      "#e6e8ec",
      "#c3c7cf",
      "#9ba1ad",
      "#7c828f",
      "#343842",
      "#272a32",
      "#1d2026",
      "#15171c",
      "#101216",
      "#0b0c0f",
    ],
  },
  components: {
    Anchor: { defaultProps: { inherit: true } },
    Button: { styles: { root: { fontWeight: 500 } } },
    Modal: { defaultProps: { closeButtonProps: { "aria-label": "Close" }, padding: "lg", radius: 10 } },
    Drawer: { defaultProps: { closeButtonProps: { "aria-label": "Close" } } },
    // Mantine's placeholder for the focus is a child that a menu may not have.
    Menu: { defaultProps: { shadow: "md", withInitialFocusPlaceholder: false } },
    InputWrapper: { defaultProps: { inputWrapperOrder: ["label", "input", "error", "description"] } },
  },
});

/** Mantine's own greys and reds fall short of WCAG's contrast. */
export const variables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--mantine-color-text": "#1a1d24",
    "--mantine-color-dimmed": "#5b6270",
    "--mantine-color-placeholder": "#6f7683",
    "--mantine-color-error": "#b42318",
    "--mantine-color-red-filled": "#c92a2a",
    "--mantine-color-red-filled-hover": "#b42318",
    "--mantine-color-red-text": "#b42318",
    "--mantine-color-red-outline": "#b42318",
    "--mantine-color-red-light-color": "#b42318",
  },
  dark: {
    "--mantine-color-placeholder": "#8b919d",
    "--mantine-color-anchor": "#91a7ff",
    "--mantine-color-error": "#ff9494",
    "--mantine-color-red-filled": "#c92a2a",
    "--mantine-color-red-filled-hover": "#b42318",
  },
});
