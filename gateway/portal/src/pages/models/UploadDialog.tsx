import { ActionIcon, Button, Group, Input, Progress as Bar, Stack, Text } from "@mantine/core";
import type { Progress } from "anser";
import { X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { useNavigate } from "react-router";

import {
  type FieldProps,
  formatBytes,
  formatNumber,
  FormDialog,
  NameField,
  Price,
  useClient,
  useField,
  useForm,
  useTenant,
} from "@/kit";

import type { Choice, ModelFile } from "./chosenFiles";
import { initialProgram, type Program, programOf, valuesOf } from "./program/program";
import { ProgramFields } from "./program/ProgramFields";
import { missingPartner, recognise } from "./recognition";

const FILES_SHOWN = 6;

const sizeOf = (files: ModelFile[]) => files.reduce((sum, { file }) => sum + file.size, 0);

const pathsOf = (files: ModelFile[]) => files.map(({ path }) => path);

/** Given one file, the SDK names it as the command line would. Code knows its files by their own names. */
function asUpload(files: ModelFile[], isCode: boolean) {
  if (!files[0]) return null;
  return files.length === 1 && !isCode
    ? files[0].file
    : Object.fromEntries(files.map(({ path, file }) => [path, file]));
}

interface Props {
  model?: string;
  /** That of the model's latest version. */
  lastProgram?: Program | null;
  choice: Choice;
  onClose: () => void;
}

/** A choice of no files makes a server, which has its model in its image or fetches it. */
export function UploadDialog({ model, lastProgram, choice, onClose }: Props) {
  const client = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const [progress, setProgress] = useState<Progress>();
  const upload = useRef<AbortController>(null);
  useEffect(() => () => upload.current?.abort(), []);
  const hasFiles = choice.files.length > 0;
  const last = lastProgram ? valuesOf(lastProgram) : initialProgram;
  const server: typeof last.server = last.server || (hasFiles ? "" : "own");
  const form = useForm({
    initial: { ...last, server, name: model ?? choice.name, files: choice.files },
    submit(values) {
      const { name, files } = values;
      const program = programOf(values, recognise(pathsOf(files))?.engine);
      upload.current = new AbortController();
      setProgress({ sent: 0, total: sizeOf(files) });
      const options = { program, onProgress: setProgress, signal: upload.current.signal };
      return client.upload(name, asUpload(files, program !== undefined), options);
    },
    onDone: ({ model, version }) => void navigate(`${to("models", model, "versions", version)}?dialog=deploy`),
  });
  const { files } = form.values;
  const verb = hasFiles ? "Upload" : "Add";
  const title = model ? `${verb} a version of ${model}` : `${verb} a ${hasFiles ? "model" : "server"}`;
  return (
    <FormDialog form={form} title={title} submit={verb} size="lg" onClose={onClose}>
      {!model && (
        <NameField
          form={form}
          name="name"
          label="Name"
          description="If a model has this name already, this becomes its next version."
          disabled={form.pending}
          autoFocus
        />
      )}
      {hasFiles && (
        <FilesField
          form={form}
          name="files"
          label="Files"
          required
          disabled={form.pending}
          check={(files) => (form.values.server ? undefined : missingPartner(pathsOf(files)))}
        />
      )}
      <ProgramFields form={form} recognised={recognise(pathsOf(files))?.engine} hasFiles={hasFiles} />
      {hasFiles && <Price diskBytes={sizeOf(files)} />}
      {hasFiles && form.pending && progress && (
        <UploadProgress {...progress} onStop={() => upload.current?.abort(new Error("the upload was stopped"))} />
      )}
    </FormDialog>
  );
}

/** The largest files, which are those worth leaving out. */
function FilesField<Values extends object>(props: FieldProps<Values, ModelFile[]>) {
  const { value: files, set, input } = useField(props);
  const others = files.length - FILES_SHOWN;
  const total = `${formatBytes(sizeOf(files))} in all`;
  return (
    <Input.Wrapper
      label={input.label}
      labelElement="div"
      error={input.error}
      description={others > 0 ? `And ${formatNumber(others)} smaller; ${total}.` : `${total}.`}
    >
      <Stack className="panel" gap={2} px="sm" py={6} my={4}>
        {files.slice(0, FILES_SHOWN).map(({ path, file }, index) => (
          <Group key={path} gap="xs" wrap="nowrap" mih={28}>
            <Text className="mono" flex={1}>
              {path}
            </Text>
            <Text c="dimmed">{formatBytes(file.size)}</Text>
            {files.length > 1 && (
              <ActionIcon
                variant="subtle"
                color="gray"
                aria-label={`Leave out ${path}`}
                disabled={input.disabled}
                onClick={() => set(files.toSpliced(index, 1))}
              >
                <X size={14} />
              </ActionIcon>
            )}
          </Group>
        ))}
      </Stack>
    </Input.Wrapper>
  );
}

function UploadProgress({ sent, total, onStop }: Progress & { onStop: () => void }) {
  return (
    <Stack gap={6}>
      <Bar value={total ? Math.floor((100 * sent) / total) : 0} aria-label="Upload" />
      <Group justify="space-between">
        <Text c="dimmed">{sent < total ? `${formatBytes(sent)} of ${formatBytes(total)}` : "Storing the files"}</Text>
        <Button variant="default" size="compact-sm" disabled={sent >= total} onClick={onStop}>
          Stop
        </Button>
      </Group>
    </Stack>
  );
}
