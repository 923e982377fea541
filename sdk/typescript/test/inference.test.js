import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Client } from "anser";

import { row } from "./support.js";

const client = new Client();

/** The server's answer in JSON is the judge, so that a fault in encoding cannot hide behind its twin in decoding. */
async function asTheServerReads(endpoint, x) {
  let text;
  const fetch = async (request) => {
    const body = Buffer.from(await request.arrayBuffer());
    body.write('"binary_data_ignore"', body.indexOf('"binary_data_output"'));
    const response = await globalThis.fetch(new Request(request, { body }));
    text = await response.text();
    return Response.json({ outputs: [] });
  };
  await new Client({ fetch }).infer(endpoint, { x });
  return JSON.parse(text).outputs[0].data;
}

const EXTREMES = {
  BOOL: [true, false, false, true],
  UINT8: Uint8Array.of(0, 255, 1, 254),
  UINT16: Uint16Array.of(0, 65535, 1, 256),
  UINT32: Uint32Array.of(0, 2 ** 32 - 1, 1, 256),
  UINT64: BigUint64Array.of(0n, 2n ** 64n - 1n, 1n, 256n),
  INT8: Int8Array.of(-128, 127, 0, -1),
  INT16: Int16Array.of(-32768, 32767, 1, -1),
  INT32: Int32Array.of(-(2 ** 31), 2 ** 31 - 1, 1, -1),
  INT64: BigInt64Array.of(-(2n ** 63n), 2n ** 63n - 1n, 1n, -1n),
  FP32: Float32Array.of(-0, NaN, Infinity, 0.1),
  FP64: Float64Array.of(Number.MIN_VALUE, Number.MAX_VALUE, -Infinity, 0.1),
  BYTES: ["", "\ufeffmarked", 'a "quote"\n', "żółć 鹅 🪿"],
};

for (const [datatype, data] of Object.entries(EXTREMES)) {
  test(`${datatype} is told from its array, and comes back as it went`, async () => {
    assert.deepEqual(await client.infer(datatype, { x: { data, shape: [2, 2] } }), {
      y: { datatype, shape: [2, 2], data },
    });
  });
}

for (const datatype of ["FP16", "BF16"]) {
  test(`${datatype} is rounded as NumPy rounds it`, async () => {
    const floats = (name) => new Float32Array(new Uint8Array(readFileSync(`${datatype}.${name}`)).buffer);
    const [data, rounded] = [floats("given"), floats("rounded")];
    const { y } = await client.infer(datatype, { x: { data, shape: [data.length / 2, 2], datatype } });

    assert.equal(y.datatype, datatype);
    assert.equal(
      rounded.findIndex((value, index) => !Object.is(value, y.data[index])),
      -1,
    );
    assert.deepEqual(await asTheServerReads(datatype, { ...row(-1.5, 384).x, datatype }), [-1.5, 384]);
  });
}

test("strings and booleans mean the same to the server", async () => {
  for (const datatype of ["BYTES", "BOOL"]) {
    const data = EXTREMES[datatype];
    assert.deepEqual(await asTheServerReads(datatype, { data, shape: [2, 2] }), data);
  }
});

test("several tensors go each way, also from a view of a larger array", async () => {
  await client.deploy("pair", "pair.onnx");
  const both = Float32Array.of(5, 7, 1, 2);
  const inputs = {
    left: { data: both.subarray(0, 2), shape: [1, 2] },
    right: { data: both.subarray(2), shape: [1, 2] },
  };

  const { sum, difference } = await client.infer("pair", inputs);
  assert.deepEqual([...sum.data, ...difference.data], [6, 9, 4, 5]);
  assert.deepEqual(await client.infer("pair", inputs, { version: 1, outputs: ["difference"] }), { difference });
  await assert.rejects(client.infer("pair", inputs, { version: 2 }), { code: "not_found" });
});

test("a tensor that does not fit is refused with its name", async () => {
  const refused = (x, expected) => assert.rejects(client.infer("FP32", { x }), expected);

  await refused({ data: [1, 2], shape: [1, 2] }, { name: "TypeError", message: /'x' needs/ });
  await refused(new Float32Array(2), { name: "TypeError", message: /'x' needs a shape/ });
  await refused({ data: new Int32Array(2), shape: [1, 2], datatype: "FP32" }, { message: /'x' holds INT32, not FP32/ });
  await refused({ data: new Float32Array(3), shape: [1, 2] }, { code: "invalid_request", message: /'x'/ });
});
