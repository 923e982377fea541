import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { Client, JobFailedError } from "anser";

import { all, cutReplyAfter, folderOf, proxy } from "./support.js";

const client = new Client();
const setup = { cpu: 0.5, memory_bytes: 128 << 20, scratch_bytes: 64 << 20 };
const ECHO = `
class Model:
    def predict(self, inputs):
        if "lines" in inputs:
            print("\\n".join(map(str, range(inputs["lines"][0]))), flush=True)
        return inputs
`;

const pathsOf = ({ files }) => files.map(({ path }) => path).sort();
const resultsOf = async ({ name }) => {
  const text = Buffer.concat(await all(client.results(name))).toString();
  return text.trimEnd().split("\n").map(JSON.parse);
};

test("a handler's folder goes as the command line sends it", async () => {
  const kept = { "handler.py": ECHO, "model.onnx": "", "tokenizer.json": "{}", "lib/more.py": "" };
  const local = { ".env": "", "lib/__pycache__/more.pyc": "", "env/pyvenv.cfg": "", "env/bin/python": "" };
  const folder = folderOf({ ...kept, ...local });
  const chosen = Object.entries({ ...kept, ...local }).map(([path, content]) =>
    Object.assign(new File([content], "base"), { webkitRelativePath: `top/${path}` }),
  );
  execFileSync(process.env.ANSER_BIN, ["deploy", folder, "--name", "echo"], { stdio: "pipe" });
  const params = { path: { name: "echo", version: 1 } };
  const { data: theirs } = await client.api.GET("/api/v1/models/{name}/versions/{version}", { params });

  for (const version of [theirs, await client.upload("ours", folder), await client.upload("ours", chosen)]) {
    assert.deepEqual([version.engine, pathsOf(version)], ["python", Object.keys(kept).sort()]);
  }
});

test("a framework's file keeps its ending and brings its partner", async () => {
  const names = ["a.PT2", "b.caffemodel", "deploy.prototxt", "c.pdmodel", "c.pdiparams", "d.py"];
  names.push("requirements.txt", "tf/saved_model.pb", "tf/variables/v");
  const folder = folderOf(Object.fromEntries(names.map((name) => [name, "x"])));
  const sent = async (name) => {
    const version = await client.upload("framework", join(folder, name), { program: { install: false } });
    return [version.engine, ...pathsOf(version)];
  };

  assert.deepEqual(await sent("a.PT2"), ["pytorch", "model.pt2"]);
  assert.deepEqual(await sent("b.caffemodel"), ["caffe", "model.caffemodel", "model.prototxt"]);
  assert.deepEqual(await sent("c.pdmodel"), ["paddle", "model.pdiparams", "model.pdmodel"]);
  assert.deepEqual(await sent("d.py"), ["python", "handler.py", "requirements.txt"]);
  assert.deepEqual(await sent("tf/saved_model.pb"), ["tensorflow", "saved_model.pb", "variables/v"]);
});

test("a server needs no files, and a command's file keeps its name", async () => {
  const program = { command: ["sh", "-c", "exec python3 -m http.server $PORT"], health_path: "/" };

  const { engine, state } = await client.deploy("files", null, { program });

  assert.deepEqual([engine, state], ["server", "ready"]);
  assert.deepEqual(pathsOf(await client.upload("own", new File(["x"], "app.py"), { program })), ["app.py"]);
});

test("an open signature takes any names, and bytes that are not text", async () => {
  const raw = Uint8Array.of(255, 0);
  const answer = await client.infer("echo", {
    text: { data: ["żółć"], shape: [1] },
    raw: { data: [raw], shape: [1] },
  });

  assert.deepEqual(answer.text, { datatype: "BYTES", shape: [1], data: ["żółć"] });
  assert.deepEqual(answer.raw.bytes, [raw]);
});

test("an endpoint's log that has lost its start goes on at the same byte after a break", async (t) => {
  await client.infer("echo", { lines: { data: Int32Array.of(100_000), shape: [1] } });
  let followed = "";
  for await (const text of client.logs("endpoint", "echo", { follow: true })) {
    followed += text;
    if (followed.endsWith("99999\n")) break;
  }
  const { url, seen } = await proxy(t, /logs/, [cutReplyAfter(5000)]);

  const resumed = (await all(new Client({ url }).logs("endpoint", "echo"))).join("");

  assert.ok(seen.length === 2 && !resumed.includes("] 0\n"));
  assert.ok(resumed === (await all(client.logs("endpoint", "echo"))).join(""));
});

test("a batch takes a file, a folder or a volume, though git ignores them", async () => {
  const rows = Array.from({ length: 100 }, (_, id) => ({ id, text: "é".repeat(1000) }));
  const lines = rows.map((it) => JSON.stringify(it)).join("\n");
  const folder = folderOf({ ".gitignore": "*", "a.jsonl": lines, "b/c.jsonl": '{"id": "last", "text": ""}' });
  await client.api.POST("/api/v1/volumes", { body: { name: "rows", size_bytes: 32 << 20 } });
  execFileSync(process.env.ANSER_BIN, ["volumes", "upload", "rows", folderOf({ "a.jsonl": lines })], { stdio: "pipe" });
  const results = async (data, more = {}) =>
    resultsOf(await client.batch("echo", data, { keep: ["id"], install: false, setup: { ...setup, ...more } }));

  assert.deepEqual(await results(join(folder, "a.jsonl")), rows);
  assert.deepEqual(await results(new File([lines], "rows.jsonl")), rows);
  assert.deepEqual(await results(folder), [...rows, { id: "last", text: "" }]);
  assert.deepEqual(await results("/volumes/rows/a.jsonl", { volumes: [{ volume: "rows" }] }), rows);
  await assert.rejects(results(new Blob([lines])), /needs a name/);
});

test("a batch that fails still has its results", async () => {
  const error = await client.batch("echo", new File(["{"], "bad.json"), { setup }).catch((thrown) => thrown);
  const failed = await client.batch("echo", new File(["nonsense"], "bad.jsonl"), { setup }).catch((thrown) => thrown);

  assert.ok(error instanceof JobFailedError && failed instanceof JobFailedError);
  assert.deepEqual(await all(client.results(error.job.name)), []);
  assert.match((await resultsOf(failed.job))[0].error, /not JSON/);
});
