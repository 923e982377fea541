import { Group, Input, Text } from "@mantine/core";

import { type FieldProps, formatBytes, type FormState, SelectField, TextField, useField, useTenant } from "@/kit";

import { counted } from "../endpoints/endpoint";
import { Picker } from "../models/Picker";
import type { Catalog } from "../workloads/form/catalog";
import { Columns, partOf } from "../workloads/form/fields";
import type { DataValues } from "./data";
import { nameOf, sizeOf, withoutHidden } from "./upload";

const MAX_ARCHIVE_BYTES = 10 * 2 ** 30;
const SOURCES = [
  { value: "upload", label: "This computer" },
  { value: "volume", label: "A volume" },
  { value: "s3", label: "S3" },
];

function FilesField(props: FieldProps<DataValues, File[]> & { oneFile?: boolean }) {
  const most = Math.min(MAX_ARCHIVE_BYTES, useTenant().limits.disk_bytes);
  // The server would hang up on it, and the browser not say why.
  const check = (files: File[]) =>
    sizeOf(files) > most ? `An upload can have up to ${formatBytes(most)}. Use a volume or S3.` : undefined;
  const { value: files, set, input } = useField(props, check);
  const picker = { disabled: input.disabled, onChoose: (chosen: File[]) => set(withoutHidden(chosen)) };
  return (
    <Input.Wrapper label={input.label} description={input.description} error={input.error} labelElement="div">
      <Group gap="xs" my={4}>
        <Picker label="Choose a file" {...picker} />
        {!props.oneFile && <Picker label="Choose a folder" folder {...picker} />}
        {files.length > 0 && (
          <Text role="status">
            {nameOf(files)}: {counted(files.length, "file")}, {formatBytes(sizeOf(files))}
          </Text>
        )}
      </Group>
    </Input.Wrapper>
  );
}

function BucketFields({ form, secrets }: { form: FormState<DataValues>; secrets: string[] }) {
  const secret = {
    form,
    options: secrets,
    placeholder: "None",
    description: secrets.length ? "The secret that holds it." : "Set it on the page Secrets first.",
  };
  return (
    <>
      <TextField
        form={form}
        name="address"
        label="Address"
        required
        placeholder="s3://BUCKET/KEY"
        description="The scratch disk must hold a copy."
        check={(text) => (/^s3:\/\/[^/]/.test(text.trim()) ? undefined : "Write it as s3://BUCKET/KEY.")}
      />
      <Columns>
        <SelectField {...secret} name="accessKey" label="Access key ID" />
        <SelectField {...secret} name="secretKey" label="Secret access key" />
        <TextField form={form} name="region" label="Region" placeholder="Optional" />
        <TextField form={form} name="store" label="Endpoint URL" placeholder="Amazon's" />
      </Columns>
    </>
  );
}

interface Props<Values extends object> {
  form: FormState<Values>;
  catalog: Catalog;
  /** Of what is uploaded. */
  description: string;
  /** It cannot be a folder. */
  oneFile?: boolean;
}

export function DataFields<Values extends DataValues>({ catalog, description, oneFile, ...props }: Props<Values>) {
  const form = partOf<DataValues, Values>(props.form);
  const { source } = form.values;
  const volumes = catalog.volumes.map(({ name }) => name);
  return (
    <>
      <SelectField form={form} name="source" label="Source" options={SOURCES} />
      {source === "upload" && (
        <FilesField
          form={form}
          name="files"
          label="Data"
          required
          disabled={form.pending}
          description={description}
          oneFile={oneFile}
        />
      )}
      {source === "volume" && (
        <Columns>
          <SelectField
            form={form}
            name="dataVolume"
            label="Volume"
            required
            placeholder={volumes.length ? "Choose one" : "You have none"}
            options={volumes}
          />
          <TextField
            form={form}
            name="dataPath"
            label={oneFile ? "File" : "File or folder"}
            placeholder={oneFile ? "Its path on the volume" : "All of the volume"}
            required={oneFile}
          />
        </Columns>
      )}
      {source === "s3" && <BucketFields form={form} secrets={catalog.secrets} />}
    </>
  );
}
