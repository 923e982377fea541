// The Open Inference Protocol with binary tensors: a JSON header, and then each tensor's bytes.

import type { InferOptions } from "./options.js";
import { type Datatype, decodeTensor, encodeTensor, type InputTensor, type Tensor } from "./tensors.js";
import { bodyOf, type Transport } from "./transport.js";

const HEADER_LENGTH = "Inference-Header-Content-Length";

interface AnswerHeader {
  outputs: { name: string; datatype: Datatype; shape: number[]; parameters: { binary_data_size: number } }[];
}

export async function infer(
  transport: Transport,
  name: string,
  inputs: Readonly<Record<string, InputTensor>>,
  { version, outputs, signal }: InferOptions,
): Promise<Record<string, Tensor>> {
  const url =
    version === undefined
      ? transport.address("/v2/models/{name}/infer", { name })
      : transport.address("/v2/models/{name}/versions/{version}/infer", { name, version });
  const { header, body } = encodeRequest(inputs, outputs);
  const headers = { "Content-Type": "application/octet-stream", [HEADER_LENGTH]: String(header.length) };
  const request = new Request(url, { method: "POST", headers, signal });
  const response = await transport.send(request, (signed) => transport.fetch(new Request(signed, { body })));
  return decodeAnswer(await bodyOf(response, request), response.headers.get(HEADER_LENGTH));
}

function encodeRequest(inputs: Readonly<Record<string, InputTensor>>, outputs: readonly string[] | undefined) {
  const tensors = Object.entries(inputs).map(([name, input]) => ({
    name,
    shape: input.shape,
    ...encodeTensor(name, input),
  }));
  const header = new TextEncoder().encode(
    JSON.stringify({
      inputs: tensors.map(({ bytes, ...tensor }) => ({
        ...tensor,
        parameters: { binary_data_size: bytes.byteLength },
      })),
      outputs: outputs?.map((name) => ({ name, parameters: { binary_data: true } })),
      parameters: { binary_data_output: true },
    }),
  );
  // A copy, so that a retry sends the same values even if the caller has reused its arrays.
  const body = new Uint8Array(tensors.reduce((sum, { bytes }) => sum + bytes.byteLength, header.length));
  let at = 0;
  for (const { buffer, byteOffset, byteLength } of [header, ...tensors.map(({ bytes }) => bytes)]) {
    body.set(new Uint8Array(buffer, byteOffset, byteLength), at);
    at += byteLength;
  }
  return { header, body };
}

function decodeAnswer(body: ArrayBuffer, headerLength: string | null): Record<string, Tensor> {
  let at = headerLength === null ? body.byteLength : Number(headerLength);
  const { outputs } = JSON.parse(new TextDecoder().decode(new Uint8Array(body, 0, at))) as AnswerHeader;
  return Object.fromEntries(
    outputs.map(({ name, datatype, shape, parameters }) => {
      // A copy, as a typed array must begin at a multiple of its width.
      const bytes = body.slice(at, at + parameters.binary_data_size);
      at += parameters.binary_data_size;
      return [name, decodeTensor(datatype, shape, bytes)];
    }),
  );
}
