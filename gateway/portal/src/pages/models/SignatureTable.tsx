import type { Schemas } from "anser";

import { DataTable } from "@/kit";

/** An axis of any length is -1 in the API. */
export const formatShape = (shape: readonly number[]) =>
  `[${shape.map((length) => (length < 0 ? "any" : length)).join(", ")}]`;

function rowsOf(direction: string, tensors: Schemas["TensorSpec"][], isOpen?: boolean) {
  if (isOpen) return [{ direction, name: "Of any name", datatype: "Any", shape: "Any" }];
  const mono = (text: string) => <span className="mono">{text}</span>;
  return tensors.map(({ name, datatype, shape }) => ({
    direction,
    name: mono(name),
    datatype: mono(datatype),
    shape: mono(formatShape(shape)),
  }));
}

export function SignatureTable({ signature }: { signature: Schemas["Signature"] }) {
  const { inputs, outputs, open_inputs, open_outputs } = signature;
  return (
    <DataTable
      label="Tensors"
      rows={[...rowsOf("Input", inputs, open_inputs), ...rowsOf("Output", outputs, open_outputs)]}
      rowKey={(_, index) => index}
      columns={[
        { header: "Tensor", cell: ({ name }) => name },
        { header: "Direction", cell: ({ direction }) => direction },
        { header: "Datatype", cell: ({ datatype }) => datatype },
        { header: "Shape", cell: ({ shape }) => shape },
      ]}
    />
  );
}
