export * from "./amounts";
export * from "./calendar";
export * from "./records";
export * from "./useMonth";
