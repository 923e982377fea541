// How a version's code is run, between the text of a form and the API's fields.

import type { Schemas } from "anser";

import { optional, type Pairs } from "@/kit";

import { type Engine, runsCode } from "../../endpoints/engines";
import { commandOf, formatCommand, splitWords } from "../../jobs/command";
import { imageOf, initialImage } from "../../workloads/form/ImageFields";
import type { Mounts } from "../../workloads/form/MountsField";

export type Program = Schemas["Program"];
export type Preset = NonNullable<Program["preset"]>;

export const PRESETS: Record<Preset, { label: string; aboutImage: string; example: string; concurrency: number }> = {
  vllm: {
    label: "vLLM",
    aboutImage: "One that has vllm, such as vllm/vllm-openai.",
    example: "OWNER/MODEL",
    concurrency: 256,
  },
  "llama.cpp": {
    label: "llama.cpp",
    aboutImage: "One that has llama-server, such as llama.cpp's own.",
    example: "-hf OWNER/REPOSITORY",
    concurrency: 4,
  },
};

export const initialProgram = {
  ...initialImage,
  /** Empty leaves it to the files. */
  server: "" as Preset | "own" | "",
  command: "",
  arguments: "",
  port: "8000",
  health_path: "/health",
  openai: false,
  concurrency: "",
  max_tokens: "",
  showsSetup: false,
  environment: "",
  install: true,
  variables: [] as Pairs,
  secrets: [] as Pairs,
  volumes: [] as Mounts,
};
export type ProgramValues = typeof initialProgram;

/** For the form of a model's next version, which is most likely run as the last one is. */
export function valuesOf(program: Program): ProgramValues {
  const { preset, port, command = [], environment, variables = {}, secrets = {}, volumes = [] } = program;
  const install = program.install !== false || Boolean(environment);
  const given = { variables: Object.entries(variables), secrets: Object.entries(secrets), volumes };
  return {
    ...initialProgram,
    ...given,
    ...(preset && { server: preset, arguments: formatCommand(command) }),
    ...(!preset &&
      port && {
        server: "own",
        command: formatCommand(command),
        port: String(port),
        health_path: program.health_path ?? initialProgram.health_path,
        openai: program.openai ?? false,
      }),
    concurrency: String(program.concurrency ?? ""),
    max_tokens: String(program.max_tokens ?? ""),
    image: program.image ?? "",
    imageSecret: program.image_secret ?? "",
    environment: environment ?? "",
    install,
    // Nothing is carried over unseen.
    showsSetup: Boolean(environment) || !install || Object.values(given).some(({ length }) => length > 0),
  };
}

/** `recognised` is the engine of the files alone, which is `openai` only for GGUF. */
export const serverOf = ({ server }: ProgramValues, recognised?: Engine) =>
  server || (recognised === "openai" ? "llama.cpp" : "");

function serverPart(values: ProgramValues, server: Preset | "own") {
  const concurrency = optional(values.concurrency, Number);
  const max_tokens = optional(values.max_tokens, Number);
  if (server !== "own") return { preset: server, command: splitWords(values.arguments), concurrency, max_tokens };
  const { command, port, health_path, openai } = values;
  return {
    command: optional(command.trim(), commandOf),
    port: Number(port),
    health_path,
    openai,
    concurrency,
    max_tokens: openai ? max_tokens : undefined,
  };
}

/** Nothing for a model that runs no code. What the form does not show is left out. */
export function programOf(values: ProgramValues, recognised?: Engine): Program | undefined {
  const server = serverOf(values, recognised);
  if (!server && !runsCode(recognised)) return undefined;
  const { environment, install, variables, secrets, volumes } = values;
  return {
    ...(server && serverPart(values, server)),
    ...(environment ? { environment } : { ...imageOf(values), install }),
    variables: Object.fromEntries(variables),
    secrets: Object.fromEntries(secrets),
    volumes,
  };
}
