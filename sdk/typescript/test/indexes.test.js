import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, ConnectionError } from "anser";

import { all, answer, loseReply, proxy } from "./support.js";

const client = new Client();
const { indexes } = client;

const idsOf = (found) => found.map(({ id }) => id);
/** Points on a line, whose distances are plain. */
const points = (count) =>
  Array.from({ length: count }, (_, row) => ({ id: `${row}`, vector: [row, 0.1], metadata: { odd: row % 2 === 1 } }));

async function filled(name, vectors) {
  await indexes.create(name, { dimension: 2, metric: "l2" });
  await indexes.upsert(name, vectors);
}

test("an index is changed, rebuilt, awaited and deleted", async () => {
  await filled("life", points(20));
  assert.deepEqual((await indexes.update("life", { labels: { team: "a" } })).labels, { team: "a" });
  await indexes.rebuild("life");

  const { state, count } = await indexes.wait("life");
  assert.deepEqual([state, count, (await all(indexes.list()))[0].name], ["ready", 20, "life"]);
  await indexes.delete("life");
  await assert.rejects(indexes.get("life"), { code: "not_found" });
});

test("a wait outlasts loading, and ends at a failure", async (t) => {
  const inState = (state) => answer(200, JSON.stringify({ name: "sick", state, failure: "no memory" }));
  const { url } = await proxy(t, /^GET/, ["loading", "building", "failed"].map(inState));

  await assert.rejects(new Client({ url }).indexes.wait("sick"), { name: "IndexFailedError", message: /no memory/ });
});

test("vectors are written in parts, read back exactly and deleted", async () => {
  await filled("parts", []);
  const seen = [];
  const onProgress = ({ sent, total }) => seen.push(`${sent}/${total}`);

  assert.equal(await indexes.upsert("parts", points(1100), { vectorsPerWrite: 500, onProgress }), 1100);

  assert.deepEqual(seen, ["500/1100", "1000/1100", "1100/1100"]);
  const stored = await all(indexes.vectors("parts"));
  const seventh = { id: "7", vector: Float32Array.of(7, 0.1), text: undefined, metadata: { odd: true } };
  assert.deepEqual([stored.length, stored.find(({ id }) => id === "7")], [1100, seventh]);
  assert.deepEqual(await indexes.getVector("parts", "7"), seventh);
  assert.equal(await indexes.deleteVectors("parts", "12"), 1);
  assert.equal(await indexes.deleteVectors("parts", idsOf(points(10_050)).reverse()), 1099);
});

test("a write of the longest vectors ends at its bytes", async (t) => {
  await indexes.create("wide", { dimension: 8192 });
  const values = Float32Array.from({ length: 8292 }, (_, at) => at);
  const vectors = points(100).map(({ id }, row) => ({ id, vector: values.subarray(row, row + 8192) }));
  const { url, seen } = await proxy(t, /^POST/);
  await new Client({ url }).indexes.upsert("wide", vectors);

  assert.equal(seen.length, 2);
  assert.deepEqual((await indexes.getVector("wide", "99")).vector, vectors[99].vector);
  await assert.rejects(indexes.upsert("absent", vectors), { code: "not_found", written: 0 });
  const stranger = new Client({ apiKey: "wrong", retries: 0 });
  await assert.rejects(stranger.indexes.upsert("wide", vectors), { code: "unauthenticated" });
});

test("searches take vectors, filters and texts", async () => {
  await filled("line", points(10));
  assert.deepEqual(idsOf(await indexes.search("line", Float64Array.of(3.1, 0), { k: 3 })), ["3", "4", "2"]);
  const queries = [0.1, 4.1, 20].map((x) => [x, 0]);
  const batch = await indexes.searchBatch("line", queries, { k: 1, filter: { odd: true }, queriesPerCall: 2 });
  assert.deepEqual(batch.map(idsOf), [["1"], ["5"], ["9"]]);
  await assert.rejects(indexes.searchBatch("line", [1, 2]), TypeError);

  const texts = ["a goose", "the river"];
  await indexes.create("faq", { embeddings_endpoint: "tiny" });
  await indexes.upsert("faq", [{ id: "a", text: texts[0] }, { id: "b", text: texts[1] }]);
  assert.equal((await indexes.search("faq", texts[1]))[0].text, texts[1]);
  assert.deepEqual((await indexes.searchBatch("faq", texts, { k: 1 })).map(idsOf), [["a"], ["b"]]);
});

test("a refusal names the item by its place in the whole list", async () => {
  await filled("refused", []);
  const vectors = points(30).with(27, { id: "bad", vector: [1, NaN] });

  const refusal = { code: "invalid_request", message: /^vectors\[27\], with the id "bad"/, written: 20 };
  await assert.rejects(indexes.upsert("refused", vectors, { vectorsPerWrite: 10 }), refusal);
  const queries = vectors.map(({ vector }) => vector);
  await assert.rejects(indexes.searchBatch("refused", queries, { queriesPerCall: 10 }), { message: /^queries\[27\]/ });
});

test("any id survives in a path and in a cursor", async () => {
  const ids = ["a/b", "/", "../1", "100%", "%2F", "a?b=c", "#", " a b ", "a+b", "a\\b", "$&{name}", "gęś 🪿"];
  await filled("odd", ids.map((id) => ({ id, vector: [1, 2] })));

  const params = { path: { name: "odd" }, query: { limit: 1 } };
  assert.deepEqual(idsOf(await all(client.list("/api/v1/indexes/{name}/vectors", { params }))).sort(), ids.toSorted());
  for (const id of ids) {
    assert.equal((await indexes.getVector("odd", id)).id, id);
    await client.api.DELETE("/api/v1/indexes/{name}/vectors/{id}", { params: { path: { name: "odd", id } } });
  }
  assert.equal((await indexes.get("odd")).count, 0);
});

test("a write is repeated, but not a search that may have been billed", async (t) => {
  await filled("search", []);
  const faults = [loseReply, undefined, loseReply, answer(503, ""), answer(429, "")];
  const { url, seen } = await proxy(t, /^POST/, faults);
  const lossy = new Client({ url }).indexes;

  await lossy.upsert("search", points(1));
  await assert.rejects(lossy.search("search", [1, 2]), ConnectionError);
  await assert.rejects(lossy.searchBatch("search", [[1, 2]]), { status: 503 });
  assert.deepEqual(idsOf(await lossy.search("search", [1, 2])), ["0"]);
  const hasKey = seen.map(({ headers }) => "idempotency-key" in headers);
  assert.deepEqual(hasKey, [true, true, false, false, false, false]);
});
