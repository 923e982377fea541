import { Button, type ButtonProps, Text } from "@mantine/core";
import { Download } from "lucide-react";

import { useAction } from "./api";
import { messageOf } from "./states";

/** The browser fetches it by itself, so the page holds none of it, and does not learn of a failure. */
export function saveLink(name: string, href: string): void {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

export function saveFile(name: string, content: Blob) {
  const href = URL.createObjectURL(content);
  saveLink(name, href);
  // The browser reads it after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

interface DownloadProps extends ButtonProps {
  fileName: string;
  /** A call with `parseAs: "blob"`. A plain link would not name the tenant. */
  load: () => Promise<{ data?: Blob }>;
}

export function DownloadButton({ fileName, load, ...button }: DownloadProps) {
  const download = useAction(async () => saveFile(fileName, (await load()).data ?? new Blob()), { refresh: false });
  return (
    <>
      <Button
        variant="default"
        leftSection={<Download size={14} />}
        {...button}
        loading={download.isPending}
        onClick={() => download.mutate()}
      />
      {download.error && (
        <Text role="alert" c="red" size="xs">
          {messageOf(download.error)}
        </Text>
      )}
    </>
  );
}
