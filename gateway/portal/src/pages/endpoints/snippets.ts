// Programs that call an endpoint, and run as they are. A tensor's name is a model's own text, so it is always quoted.

import type { Schemas } from "anser";

import { embeds, type Endpoint } from "./endpoint";
import { kindOf, literal } from "./tensors/datatypes";
import { SAMPLE_TEXTS, sampleShape, sampleValue } from "./tensors/samples";
import { countOf, formatRequest } from "./tensors/text";

type Spec = Schemas["TensorSpec"];

interface Call {
  url: string;
  name: string;
  /** With their samples' shapes. */
  inputs: Spec[];
}

/** Beyond this many values, jq writes curl's body. */
const MAX_WRITTEN_VALUES = 256;

/** For a model that declares none. */
const MADE_UP_INPUT: Spec = { name: "input", datatype: "FP32", shape: [1, 4] };

const quoted = (text: string) => JSON.stringify(text);
const shellQuoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
const list = (items: (string | number)[]) => `[${items.join(", ")}]`;
const filler = (spec: Spec) => literal(sampleValue(spec));

function curl({ url, name, inputs }: Call): string {
  const command = `curl ${url}/v2/models/${name}/infer \\\n  -H "Authorization: Bearer $ANSER_API_KEY" \\\n  -d`;
  const body = (data: (spec: Spec) => string) =>
    shellQuoted(formatRequest(inputs.map((spec) => ({ ...spec, data: data(spec) }))));
  if (inputs.some(({ shape }) => countOf(shape) > MAX_WRITTEN_VALUES)) {
    return `jq -nc ${body((spec) => `[range(${countOf(spec.shape)}) | ${filler(spec)}]`)} |\n${command} @-`;
  }
  return `${command} ${body((spec) => list(Array.from({ length: countOf(spec.shape) }, () => filler(spec))))}`;
}

function numpyArray(spec: Spec): string {
  const value = spec.datatype === "BOOL" ? "True" : filler(spec);
  return `np.full(${list(spec.shape)}, ${value}, ${kindOf(spec.datatype).numpy})`;
}

const numpyImports = (inputs: Spec[]) =>
  `${inputs.some(({ datatype }) => datatype === "BF16") ? "import ml_dtypes\n" : ""}import numpy as np`;

const python = ({ url, name, inputs }: Call) => `${numpyImports(inputs)}

import anser

client = anser.Client(url=${quoted(url)})
inputs = {
${inputs.map((spec) => `    ${quoted(spec.name)}: ${numpyArray(spec)},`).join("\n")}
}
print(client.infer(${quoted(name)}, inputs))`;

function typeScriptTensor(spec: Spec): string {
  const { datatype, shape } = spec;
  const value = filler(spec) + (datatype.endsWith("INT64") ? "n" : "");
  const data = `new ${kindOf(datatype).arrayClass ?? "Array"}(${countOf(shape)}).fill(${value})`;
  const named = /^(FP|BF)16$/.test(datatype) ? `, datatype: "${datatype}"` : "";
  return `{ data: ${data}, shape: ${list(shape)}${named} }`;
}

const typeScript = ({ url, name, inputs }: Call) => `import { Client } from "anser";

const client = new Client({ url: ${quoted(url)} });
const outputs = await client.infer(${quoted(name)}, {
${inputs.map((spec) => `  ${quoted(spec.name)}: ${typeScriptTensor(spec)},`).join("\n")}
});
console.log(outputs);`;

function tritonclient({ url, name, inputs }: Call): string {
  const input = (spec: Spec) =>
    `    triton.InferInput(${quoted(spec.name)}, ${list(spec.shape)}, "${spec.datatype}").set_data_from_numpy(${numpyArray(spec)}),`;
  const [scheme, address = ""] = url.split("://");
  return `import os

${numpyImports(inputs)}
import tritonclient.http as triton

client = triton.InferenceServerClient(${quoted(address)}${scheme === "https" ? ", ssl=True" : ""})
inputs = [
${inputs.map(input).join("\n")}
]
headers = {"Authorization": f"Bearer {os.environ['ANSER_API_KEY']}"}
result = client.infer(${quoted(name)}, inputs, headers=headers)
for output in result.get_response()["outputs"]:
    print(output["name"], result.as_numpy(output["name"]))`;
}

const openAi = ({ url, name }: Call) => `import os

from openai import OpenAI

client = OpenAI(base_url=${quoted(`${url}/openai/v1`)}, api_key=os.environ["ANSER_API_KEY"])
reply = client.embeddings.create(model=${quoted(name)}, input=${list(SAMPLE_TEXTS.slice(0, 2).map(quoted))})
print(reply.data[0].embedding)`;

/** By the name of their tab. */
export function snippets(url: string, endpoint: Endpoint): Record<string, string> {
  const { name, signature } = endpoint;
  const inputs = signature.open_inputs ? [MADE_UP_INPUT] : signature.inputs;
  const call = { url, name, inputs: inputs.map((spec) => ({ ...spec, shape: sampleShape(spec) })) };
  return {
    curl: curl(call),
    Python: python(call),
    TypeScript: typeScript(call),
    tritonclient: tritonclient(call),
    ...(embeds(endpoint) && { OpenAI: openAi(call) }),
  };
}
