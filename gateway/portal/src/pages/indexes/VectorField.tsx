import { type FieldProps, TextAreaField } from "@/kit";

import { counted } from "../endpoints/endpoint";

type Props<Values extends object> = Pick<FieldProps<Values, string>, "form" | "name"> & { dimension: number };

/** The value is the text as typed: send `readVector(name, value)`. */
export function VectorField<Values extends object>({ dimension, ...props }: Props<Values>) {
  const description = `${counted(dimension, "number")}, separated by commas or spaces.`;
  return <TextAreaField {...props} label="Vector" description={description} rows={3} required mono />;
}
