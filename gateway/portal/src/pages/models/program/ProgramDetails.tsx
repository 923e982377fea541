import { CodeBlock, Details, formatNumber, Section } from "@/kit";

import { formatCommand } from "../../jobs/command";
import { dataDetails } from "../../workloads/WorkloadDetails";
import { PRESETS, type Program } from "./program";

export function ProgramDetails({ program }: { program: Program }) {
  const { preset, command = [], port, health_path, concurrency, max_tokens, environment, image, install } = program;
  return (
    <Section title="Program" panel>
      <Details
        items={{
          Preset: preset && PRESETS[preset].label,
          [preset ? "Arguments" : "Command"]: command.length > 0 && <CodeBlock code={formatCommand(command)} wrap />,
          Port: port,
          "Health path": health_path && <span className="mono">{health_path}</span>,
          Concurrency: concurrency && formatNumber(concurrency),
          "Max tokens": (preset || program.openai) && max_tokens && formatNumber(max_tokens),
          Environment: environment,
          Image: !environment && (image ?? "The server's default"),
          "Registry login": program.image_secret,
          Requirements: !environment && (install === false ? "Not installed" : "Installed, if it has any"),
          ...dataDetails(program),
        }}
      />
    </Section>
  );
}
