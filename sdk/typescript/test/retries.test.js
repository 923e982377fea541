import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { Client, ConnectionError } from "anser";

import { all, answer, cutReplyAfter, loseReply, loseRequest, proxy, row } from "./support.js";

const direct = new Client();
await direct.deploy("double", "double.onnx");

const keysOf = (requests) => new Set(requests.map(({ headers }) => headers["idempotency-key"]));
const problem = (status, code, headers) => answer(status, JSON.stringify({ code, detail: code }), headers);
const badGateway = answer(502, "<html>Bad Gateway</html>");

describe("retries", { concurrency: true }, () => {
  test("a POST whose replies are lost takes effect once", async (t) => {
    const { url, seen } = await proxy(t, /^POST/, [loseReply, cutReplyAfter(10)]);
    const { data, response } = await new Client({ url }).api.POST("/api/v1/keys", { body: { name: "once" } });

    assert.equal(response.headers.get("Idempotent-Replayed"), "true");
    assert.deepEqual([seen.length, keysOf(seen).size], [3, 1]);
    await new Client({ apiKey: data.api_key }).api.GET("/api/v1/whoami");
  });

  test("each call has a key of its own, or the caller's", async (t) => {
    const { url, seen } = await proxy(t, /^POST/);
    const { api } = new Client({ url });
    for (const header of [{}, {}, { "Idempotency-Key": "mine" }]) {
      await api.POST("/api/v1/tokens", { body: {}, params: { header } });
    }
    assert.deepEqual([keysOf(seen).size, seen[2].headers["idempotency-key"]], [3, "mine"]);
  });

  test("a deploy whose replies are lost makes one version", async (t) => {
    const faults = [loseReply, problem(409, "request_in_progress"), undefined, loseReply];
    const { url, seen } = await proxy(t, /^(POST|PUT)/, faults);
    const { version } = await new Client({ url }).deploy("lossy", "double.onnx");

    const versions = await all(direct.list("/api/v1/models/{name}/versions", { params: { path: { name: "lossy" } } }));
    assert.deepEqual([version, versions.length, seen.length], [1, 1, 5]);
  });

  test("a DELETE whose reply is lost has succeeded", async (t) => {
    await direct.api.POST("/api/v1/keys", { body: { name: "doomed" } });
    const { url } = await proxy(t, /^DELETE/, [loseReply]);
    const revoke = () =>
      new Client({ url }).api.DELETE("/api/v1/keys/{name}", { params: { path: { name: "doomed" } } });

    assert.equal((await revoke()).response.status, 204);
    await assert.rejects(revoke(), { code: "not_found" });
  });

  const unknownFates = {
    "its reply is lost": [loseReply, ConnectionError],
    "its reply breaks off": [cutReplyAfter(10), ConnectionError],
    "a proxy answers 502": [badGateway, { status: 502, code: "unavailable" }],
    "a proxy answers 503": [answer(503, '{"error": "upstream reset"}'), { status: 503 }],
  };
  for (const [name, [fault, expected]] of Object.entries(unknownFates)) {
    test(`an inference is not repeated when ${name}`, async (t) => {
      const { url, seen } = await proxy(t, /infer/, [fault]);

      await assert.rejects(new Client({ url }).infer("double", row(1, 2)), expected);
      assert.equal(seen.length, 1);
    });
  }

  test("an inference that Anser put off is repeated with the values that it had", async (t) => {
    const { url } = await proxy(t, /infer/, [answer(429, '{"error": "the queue is full"}')]);
    const inputs = row(1, 2);
    const answered = new Client({ url }).infer("double", inputs);
    inputs.x.data.fill(0);

    assert.deepEqual((await answered).y.data, Float32Array.of(2, 4));
  });

  test("an inference that found no server is repeated", async () => {
    let calls = 0;
    const refused = new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } });
    const client = new Client({ fetch: (request) => (calls++ ? fetch(request) : Promise.reject(refused)) });

    assert.deepEqual((await client.infer("double", row(1, 2))).y.data, Float32Array.of(2, 4));
  });

  test("one retry is enough for the server's rate limit, as it waits for Retry-After", async () => {
    const apiKey = process.env.RATE_LIMITED_KEY;
    const statuses = [];
    const watched = async (request) => {
      const response = await fetch(request);
      statuses.push(response.status);
      return response;
    };
    const client = new Client({ apiKey, retries: 1, fetch: watched });
    await client.deploy("double", "double.onnx");
    while (!statuses.includes(429)) await client.infer("double", row(1, 2));

    assert.deepEqual(statuses.slice(-2), [429, 200]);
  });

  test("a long Retry-After is the caller's to wait for", async (t) => {
    const inAnHour = new Date(Date.now() + 3_600_000).toUTCString();
    const faults = ["3600", inAnHour].map((wait) => problem(429, "rate_limited", { "Retry-After": wait }));
    const client = new Client({ url: (await proxy(t, /./, faults)).url });

    await assert.rejects(client.balance(), { code: "rate_limited", retryAfter: 3600 });
    await assert.rejects(client.balance(), ({ retryAfter }) => retryAfter > 3000);
  });

  test("the last error is thrown once the retries are spent", async (t) => {
    const { url, seen } = await proxy(t, /./, [badGateway, loseRequest]);

    await assert.rejects(new Client({ url, retries: 1 }).balance(), ConnectionError);
    assert.equal(seen.length, 2);
  });

  test("a final refusal is not repeated, nor a sign-in", async (t) => {
    const { url, seen } = await proxy(t, /./, [problem(500, "internal"), problem(429, "rate_limited")]);
    const client = new Client({ url });

    await assert.rejects(client.balance(), { code: "internal" });
    await assert.rejects(client.api.POST("/api/v1/auth/link", { body: { token: "once" } }), { status: 429 });
    assert.equal(seen.length, 2);
  });

  test("an abort ends a call that hangs, and one that waits to be repeated", async (t) => {
    for (const fault of [() => {}, problem(429, "rate_limited", { "Retry-After": "30" })]) {
      const [controller, reason] = [new AbortController(), new Error("enough")];
      const thenAbort = (request, response) => {
        fault(request, response);
        setTimeout(() => controller.abort(reason), 100);
      };
      const { url, seen } = await proxy(t, /./, [thenAbort]);

      await assert.rejects(new Client({ url }).balance({ signal: controller.signal }), reason);
      assert.equal(seen.length, 1);
    }
  });
});
