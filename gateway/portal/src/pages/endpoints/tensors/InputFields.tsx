// A form's fields for a model's inputs: nested lists, lines of text for an embedding model, or one JSON object.

import type { Schemas } from "anser";

import { formatNumber, type FormState, messageOf, TextAreaField } from "@/kit";

import { formatShape } from "../../models/SignatureTable";
import { isEmbedding } from "../endpoint";
import { parseOpenInputs, SAMPLE_OPEN_INPUTS } from "./openInputs";
import { SAMPLE_TEXTS, sampleShape, sampleTensor } from "./samples";
import { countOf, formatTensor, parseTensor, type Values } from "./text";

type Signature = Schemas["Signature"];
type Spec = Schemas["TensorSpec"];

/** By position, as a tensor's name could be that of another field. */
export type InputTexts = Record<`input${number}`, string>;
export const inputField = (index: number) => `input${index}` as const;

/** A larger sample would be too much to read, and slow to edit. */
const MAX_TYPED_VALUES = 1024;

const sampleSize = (spec: Spec) => countOf(sampleShape(spec));
const isLarge = (spec: Spec) => sampleSize(spec) > MAX_TYPED_VALUES;
const linesOf = (text: string) => text.split("\n").filter((line) => line.trim());

export function sampleTexts(signature: Signature): InputTexts {
  if (signature.open_inputs) return { [inputField(0)]: SAMPLE_OPEN_INPUTS };
  if (isEmbedding(signature)) return { [inputField(0)]: SAMPLE_TEXTS.join("\n") };
  return Object.fromEntries(
    signature.inputs.map((spec, index) => [inputField(index), isLarge(spec) ? "" : formatTensor(sampleTensor(spec))]),
  );
}

export function readInputs(signature: Signature, texts: InputTexts): (Spec & Values)[] {
  if (signature.open_inputs) return parseOpenInputs(texts[inputField(0)] ?? "");
  return signature.inputs.map((spec, index) => {
    const text = texts[inputField(index)] ?? "";
    if (isEmbedding(signature)) return { ...spec, shape: [linesOf(text).length], values: linesOf(text) };
    return { ...spec, ...(text ? parseTensor(spec, text) : sampleTensor(spec)) };
  });
}

function faultIn(parse: () => unknown): string | undefined {
  try {
    parse();
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export function InputFields({ form, signature }: { form: FormState<InputTexts>; signature: Signature }) {
  if (signature.open_inputs) {
    return (
      <TextAreaField
        form={form}
        name={inputField(0)}
        label="Inputs"
        description={
          'JSON, with each input under its name. Whole numbers are INT64 and others FP32, unless it is written as {"datatype": "FP64", "data": [1, 2]}.'
        }
        rows={8}
        mono
        required
        check={(text) => faultIn(() => parseOpenInputs(text))}
      />
    );
  }
  if (isEmbedding(signature)) {
    return (
      <TextAreaField
        form={form}
        name={inputField(0)}
        label="Texts"
        description="One on each line."
        rows={6}
        required
        check={(text) => (linesOf(text).length ? undefined : "Enter a text.")}
      />
    );
  }
  return signature.inputs.map((spec, index) => (
    <TextAreaField
      key={index}
      form={form}
      name={inputField(index)}
      label={spec.name}
      description={`${spec.datatype} ${formatShape(spec.shape)}`}
      placeholder={isLarge(spec) ? `Left empty, it is ${formatNumber(sampleSize(spec))} made-up values.` : undefined}
      rows={sampleSize(spec) > 16 ? 7 : 3}
      mono
      required={!isLarge(spec)}
      check={(text) => faultIn(() => parseTensor(spec, text))}
    />
  ));
}
