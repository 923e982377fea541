import { CodeBlock, Section, useServerInfo, useTenant } from "@/kit";

interface Props {
  /** The command line's word for the kind. */
  command: "workspaces" | "vm";
  name: string;
  description: string;
}

export function SshHint({ command, name, description }: Props) {
  const login = `anser login --url ${useServerInfo().url} --tenant ${useTenant().name}  # once`;
  return (
    <Section title="Connect from your machine" description={description}>
      <CodeBlock
        code={{
          SSH: `${login}\nanser ${command === "vm" ? "vm ssh" : "ssh"} ${name}`,
          "scp and VS Code": `${login}\nanser ${command} ssh-config ${name} >> ~/.ssh/config`,
          VNC: `${login}\nanser ${command} vnc ${name}`,
        }}
      />
    </Section>
  );
}
