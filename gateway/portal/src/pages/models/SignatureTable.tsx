import type { Schemas } from "anser";

import { DataTable } from "@/kit";

/** An axis of any length is -1 in the API. */
export const formatShape = (shape: readonly number[]) =>
  `[${shape.map((length) => (length < 0 ? "any" : length)).join(", ")}]`;

export function SignatureTable({ signature: { inputs, outputs } }: { signature: Schemas["Signature"] }) {
  return (
    <DataTable
      label="Tensors"
      rows={[
        ...inputs.map((tensor) => ({ ...tensor, direction: "Input" })),
        ...outputs.map((tensor) => ({ ...tensor, direction: "Output" })),
      ]}
      rowKey={(_, index) => index}
      columns={[
        { header: "Tensor", cell: ({ name }) => <span className="mono">{name}</span> },
        { header: "Direction", cell: ({ direction }) => direction },
        { header: "Datatype", cell: ({ datatype }) => <span className="mono">{datatype}</span> },
        { header: "Shape", cell: ({ shape }) => <span className="mono">{formatShape(shape)}</span> },
      ]}
    />
  );
}
