import { Text } from "@mantine/core";

import {
  CodeBlock,
  FieldError,
  FormDialog,
  isMissing,
  messageOf,
  optional,
  saveFile,
  TextField,
  useClient,
  useForm,
  useTenant,
} from "@/kit";

export function DownloadVolume({ name, onClose }: { name: string; onClose: () => void }) {
  const { api } = useClient();
  const tenant = useTenant();
  const form = useForm({
    initial: { path: "" },
    async submit({ path }) {
      const params = { path: { name }, query: { path: optional(path) } };
      try {
        const { data } = await api.GET("/api/v1/volumes/{name}/files", { params, parseAs: "blob" });
        saveFile(`${name}.tar`, data);
      } catch (error) {
        throw path && isMissing(error) ? new FieldError("path", messageOf(error)) : error;
      }
    },
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Download from ${name}`} submit="Download" onClose={onClose}>
      <TextField
        form={form}
        name="path"
        label="File or folder"
        placeholder="Everything"
        description="It comes as a tar archive."
        autoFocus
      />
      <Text>The browser holds all of it before it saves the file. For many gigabytes, use the command line:</Text>
      <CodeBlock code={`ANSER_TENANT=${tenant.name} anser volumes download ${name}`} wrap />
    </FormDialog>
  );
}
