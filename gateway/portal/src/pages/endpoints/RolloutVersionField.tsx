import { type FieldProps, optional, SelectField } from "@/kit";

import { type Endpoint, formatVersion } from "./endpoint";

/** A choice lapses with the rollout that it was made in. */
export const pickedVersion = ({ candidate }: Endpoint, text: string) =>
  candidate ? optional(text, Number) : undefined;

/** Which of an endpoint's two versions is to answer. Nothing while it has one. */
export function RolloutVersionField<Values extends object>({
  endpoint,
  ...props
}: Pick<FieldProps<Values, string>, "form" | "name"> & { endpoint: Endpoint }) {
  const { candidate } = endpoint;
  if (!candidate) return null;
  return (
    <SelectField
      {...props}
      label="Version"
      placeholder="As the traffic is split"
      options={[
        { value: String(endpoint.version), label: `${formatVersion(endpoint)}, stable` },
        { value: String(candidate.version), label: `${formatVersion(candidate)}, ${candidate.mode}` },
      ]}
    />
  );
}
