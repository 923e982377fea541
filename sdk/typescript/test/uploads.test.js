import assert from "node:assert/strict";
import { readFileSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "anser";

import { all, folderOf, proxy, row } from "./support.js";

const client = new Client();
const [double, external, escaping] = ["double", "external", "escaping"].map((name) => readFileSync(`${name}.onnx`));
const weights = new Uint8Array(Float32Array.of(0, 1, 1, 0).buffer);
const large = new Uint8Array(24 << 20);

const sent = async (files) => (await client.upload("sent", files)).files.map(({ path }) => path).sort();
const versionsOf = (name) => all(client.list("/api/v1/models/{name}/versions", { params: { path: { name } } }));

test("a model is deployed from each form of files, with its options", async () => {
  const file = new File([double], "any name.onnx");
  const forms = ["double.onnx", double, new Blob([double]), file, [file], { "żółć 鹅.onnx": double }];
  for (const [index, files] of forms.entries()) {
    const { version, state, max_queue } = await client.deploy("double", files, { max_queue: 7 });
    assert.deepEqual([version, state, max_queue], [index + 1, "ready", 7]);
    assert.deepEqual((await client.infer("double", row(1, 2))).y.data, Float32Array.of(2, 4));
  }
});

test("a file brings its external data and labels, and nothing else", async () => {
  const folder = folderOf({ "m.onnx": external, "weights/w.bin": weights, "labels.txt": "a\nb", "notes.txt": "" });
  await client.deploy("swap", join(folder, "m.onnx"));

  assert.deepEqual((await client.infer("swap", row(1, 2))).y.data, Float32Array.of(2, 1));
  assert.deepEqual(await sent(join(folder, "m.onnx")), ["labels.txt", "model.onnx", "weights/w.bin"]);
});

test("XGBoost's file keeps its ending", async () => {
  assert.deepEqual(await sent(join(folderOf({ "churn.JSON": "{}" }), "churn.JSON")), ["model.json"]);
  assert.deepEqual(await sent(new File(["{}"], "churn.ubj")), ["model.ubj"]);
});

test("a folder goes without its hidden files, from a disk or from a browser's chooser", async () => {
  const files = { "m.onnx": double, "more/empty": "", ".env": "secret", ".git/config": "" };
  const chosen = Object.entries(files).map(([path, content]) =>
    Object.assign(new File([content], "base"), { webkitRelativePath: `top/${path}` }),
  );

  assert.deepEqual(await sent(folderOf(files)), ["m.onnx", "more/empty"]);
  assert.deepEqual(await sent(chosen), ["m.onnx", "more/empty"]);
});

test("of a snapshot in Hugging Face's cache, only what the model needs is sent", async () => {
  const needed = { "1_Pooling/config.json": "{}", "onnx/model.onnx": external, "onnx/weights/w.bin": weights };
  const files = Object.entries({ ...needed, "onnx/model_int8.onnx": "", "model.safetensors": "" });
  const cache = folderOf({
    "blobs/abc": "{}",
    ...Object.fromEntries(files.map(([name, content]) => [`snapshots/main/${name}`, content])),
  });
  symlinkSync("../../blobs/abc", join(cache, "snapshots/main/tokenizer.json"));

  assert.deepEqual(await sent(join(cache, "snapshots/main")), [...Object.keys(needed), "tokenizer.json"]);
});

test("nothing outside the model's folder is sent", async () => {
  const top = folderOf({ "outside.bin": weights, "named/m.onnx": escaping, "out/m.onnx": double });
  symlinkSync("../outside.bin", join(top, "out/w.bin"));

  await assert.rejects(sent(join(top, "named/m.onnx")), /'\.\.\/outside.bin' lies outside/);
  await assert.rejects(sent(join(top, "out")), /link that leads outside/);
});

test("files that cannot be sent are refused with the reason", async () => {
  await assert.rejects(sent("absent.onnx"), { code: "ENOENT" });
  await assert.rejects(sent(folderOf({})), /holds no files/);
  await assert.rejects(sent([]), /no files/);
  await assert.rejects(sent({ "model.onnx": "double.onnx" }), /must be a Blob/);
  await assert.rejects(sent({ 'a"\r\n.onnx': double }), /cannot be sent/);
});

test("a model that does not load leaves the endpoint and its versions as they were", async () => {
  await client.deploy("kept", double);
  const broken = join(folderOf({ "m.onnx": "this is no model" }), "m.onnx");

  await assert.rejects(client.deploy("kept", broken), { status: 422, code: "deploy_failed" });
  assert.equal((await versionsOf("kept")).length, 1);
  assert.deepEqual((await client.infer("kept", row(1, 2))).y.data, Float32Array.of(2, 4));
});

test("progress rises in steps to the length of the body", async (t) => {
  const { url, seen } = await proxy(t, /^POST/);
  const steps = [];
  await new Client({ url }).upload("large", large, { onProgress: (step) => steps.push(step) });

  const total = Number(seen[0].headers["content-length"]);
  assert.deepEqual(steps.at(-1), { sent: total, total });
  assert.ok(steps.length > 10 && steps.every(({ sent }, index) => sent > (steps[index - 1]?.sent ?? 0)));
});

test("an aborted upload throws the reason and stores nothing", async () => {
  const [controller, reason] = [new AbortController(), new Error("enough")];
  const onProgress = ({ sent }) => sent > 1 << 20 && controller.abort(reason);

  await assert.rejects(client.upload("aborted", large, { onProgress, signal: controller.signal }), reason);
  await assert.rejects(versionsOf("aborted"), { code: "not_found" });
});

test("a file that shrinks on its way is an error of its own", async () => {
  const folder = folderOf({ "a.bin": large, "model.onnx": double });
  const onProgress = () => truncateSync(join(folder, "model.onnx"));

  await assert.rejects(client.upload("shrunk", folder, { onProgress }), /model.onnx has shrunk/);
});

test("a large upload hears why it is refused", async () => {
  const { data: viewer } = await client.api.POST("/api/v1/keys", { body: { name: "viewer", role: "viewer" } });

  await assert.rejects(new Client({ apiKey: "wrong" }).upload("large", large), { code: "unauthenticated" });
  await assert.rejects(new Client({ apiKey: viewer.api_key }).upload("large", large), { message: /deploy/ });
  await assert.rejects(client.upload("no spaces", large), { message: /name/ });
});
