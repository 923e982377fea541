import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";

import { Client } from "anser";

import { all, cutReplyAfter, proxy } from "./support.js";

const client = new Client();
const TENANT = "/api/v1/operator/tenants/{name}";
const params = { path: { name: process.env.LEAVING } };

test("an export is a stream", async () => {
  const { data, response } = await client.api.GET(`${TENANT}/export`, { params, parseAs: "stream" });

  assert.equal(response.headers.get("Content-Type"), "application/zip");
  await writeFile("leaving.zip", data);
});

test("an export is handed over before its end, and fails if it breaks off", async (t) => {
  const { url, seen } = await proxy(t, /export/, [cutReplyAfter(1000)]);

  const { data } = await new Client({ url }).api.GET(`${TENANT}/export`, { params, parseAs: "stream" });

  await assert.rejects(all(data), TypeError);
  assert.equal(seen.length, 1);
});

test("a tenant is deleted once it is suspended", async () => {
  await assert.rejects(client.api.DELETE(TENANT, { params }), { code: "in_use" });
  await client.api.PATCH(TENANT, { params, body: { suspended: true } });

  await client.api.DELETE(TENANT, { params });

  assert.ok(Date.parse((await client.api.GET(TENANT, { params })).data.deleted_at));
});

test("the gateways are listed, and their keys rotated", async () => {
  const gateways = await all(client.list("/api/v1/operator/gateways"));
  const { data: rotation } = await client.api.POST("/api/v1/operator/keyring/rotate", { body: {} });

  assert.deepEqual(
    gateways.map(({ is_leader }) => is_leader),
    [true],
  );
  assert.equal(rotation.generation, 1);
});
