import { Text } from "@mantine/core";

import { CodeBlock, ExportDialog, saveFile, useClient } from "@/kit";

export function ExportData({ tenant, onClose }: { tenant: string; onClose: () => void }) {
  const { api } = useClient();
  async function download(query: { volumes: boolean }): Promise<void> {
    const headers = { "Anser-Tenant": tenant };
    const { response } = await api.GET("/api/v1/export", { params: { query }, headers, parseAs: "stream" });
    const archive = await response.blob().catch((cause: unknown) => {
      throw new Error("The export broke off, and nothing was saved.", { cause });
    });
    saveFile(`${tenant}.zip`, archive);
  }
  return (
    <ExportDialog tenant={tenant} download={download} onClose={onClose}>
      <Text>The browser holds all of it before it saves the file. For many gigabytes, use the command line:</Text>
      <CodeBlock code={`ANSER_TENANT=${tenant} anser export ${tenant}.zip`} wrap />
    </ExportDialog>
  );
}
