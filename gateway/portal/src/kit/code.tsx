import { ActionIcon, Group, Tabs } from "@mantine/core";
import { useTimeout } from "@mantine/hooks";
import { Check, Copy, X } from "lucide-react";
import { useState } from "react";

/** A page on plain http has no clipboard API. */
async function copy(text: string, button: HTMLElement): Promise<boolean> {
  if (window.isSecureContext)
    return navigator.clipboard.writeText(text).then(
      () => true,
      () => false,
    );
  const area = Object.assign(document.createElement("textarea"), { value: text });
  Object.assign(area.style, { position: "fixed", opacity: "0" });
  // Beside the button, as a dialog keeps the focus within itself.
  button.after(area);
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  button.focus();
  return copied;
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [copied, setCopied] = useState<boolean>();
  const reset = useTimeout(() => setCopied(undefined), 2000);
  const [Icon, name] = copied === undefined ? [Copy, label] : copied ? [Check, "Copied"] : [X, "Could not copy"];
  return (
    <ActionIcon
      variant="subtle"
      color="gray"
      aria-label={name}
      title={name}
      onClick={async (event) => {
        setCopied(await copy(text, event.currentTarget));
        reset.start();
      }}
    >
      <Icon size={15} />
    </ActionIcon>
  );
}

function Code({ code, wrap }: { code: string; wrap?: boolean }) {
  return (
    <Group gap={0} wrap="nowrap" align="flex-start">
      <pre className="mono" tabIndex={0} data-wrap={wrap || undefined}>
        <code>{code}</code>
      </pre>
      <Group p={8}>
        <CopyButton text={code} />
      </Group>
    </Group>
  );
}

/** One text, or several under tabs: `{ Python: "...", curl: "..." }`. */
export function CodeBlock({ code, wrap }: { code: string | Record<string, string>; wrap?: boolean }) {
  if (typeof code === "string") {
    return (
      <div className="code-block">
        <Code code={code} wrap={wrap} />
      </div>
    );
  }
  return (
    <Tabs className="code-block" defaultValue="0">
      <Tabs.List>
        {Object.keys(code).map((name, index) => (
          <Tabs.Tab key={name} value={String(index)}>
            {name}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      {Object.entries(code).map(([name, text], index) => (
        <Tabs.Panel key={name} value={String(index)}>
          <Code code={text} wrap={wrap} />
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}
