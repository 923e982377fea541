import { type FormState, SelectField, TextField } from "@/kit";

import { Columns, partOf } from "./fields";

export const initialImage = { image: "", imageSecret: "" };
type ImageValues = typeof initialImage;

export const imageOf = ({ image, imageSecret }: ImageValues) =>
  image.trim() ? { image: image.trim(), image_secret: imageSecret || undefined } : {};

interface Props<Values extends object> {
  form: FormState<Values>;
  secrets: string[];
  label: string;
  description?: string;
}

export function ImageFields<Values extends ImageValues>({
  secrets,
  label,
  description = "An OCI image, such as python:3.12.",
  ...props
}: Props<Values>) {
  const form = partOf<ImageValues, Values>(props.form);
  return (
    <Columns>
      <TextField form={form} name="image" label={label} placeholder="The server's default" description={description} />
      {form.values.image && (
        <SelectField
          form={form}
          name="imageSecret"
          path="image_secret"
          label="Registry login"
          placeholder="None"
          description="A secret that holds USER:PASSWORD."
          options={secrets}
        />
      )}
    </Columns>
  );
}
