import assert from "node:assert/strict";
import { test } from "node:test";

import { AnserError, Client } from "anser";

import { all, proxy } from "./support.js";

const client = new Client();

/** The request that a call makes. It goes nowhere. */
async function requestOf(options, call = (client) => client.balance()) {
  let made;
  const fetch = async (request) => {
    made = request;
    return Response.json({});
  };
  await call(new Client({ ...options, fetch }));
  return made;
}

function setVariables(t, variables) {
  const before = process.env;
  process.env = { ...before, ...variables };
  t.after(() => (process.env = before));
}

test("options rank above the environment, and that above the defaults", async (t) => {
  const summary = ({ url, headers }) => [url, headers.get("Authorization"), headers.get("Anser-Tenant")];
  setVariables(t, { ANSER_URL: "set.example:81", ANSER_API_KEY: "set-key\n", ANSER_TENANT: "set" });
  const given = { url: "https://given.example/cloud/", apiKey: "given-key", tenant: "given" };

  assert.deepEqual(summary(await requestOf({})), ["http://set.example:81/api/v1/balance", "Bearer set-key", "set"]);
  assert.deepEqual(summary(await requestOf(given)), [`${given.url}api/v1/balance`, "Bearer given-key", "given"]);
  Object.assign(process.env, { ANSER_URL: "", ANSER_API_KEY: " ", ANSER_TENANT: "" });
  assert.deepEqual(summary(await requestOf({})), ["http://127.0.0.1:8080/api/v1/balance", null, null]);
});

test("the tenant is not named to the routes of the operator or the user", async () => {
  for (const path of ["/api/v1/operator/tenants", "/api/v1/user"]) {
    const { headers } = await requestOf({ tenant: "acme" }, (client) => client.api.GET(path));
    assert.equal(headers.get("Anser-Tenant"), null);
  }
});

test("bad options are refused without quoting a secret", () => {
  const bad = [{ url: "" }, { url: "ftp://a.example" }, { url: "http://me:secret@a.example" }, { apiKey: "secret\nx" }];
  for (const options of [...bad, { retries: -1 }, { retries: NaN }]) {
    const [option] = Object.keys(options);
    assert.throws(
      () => new Client(options),
      ({ message }) => message.startsWith(option) && !message.includes("secret"),
    );
  }
});

test("a refusal is an AnserError in each protocol", async () => {
  const params = { path: { name: "absent" } };
  for (const path of ["/api/v1/endpoints/{name}", "/v2/models/{name}", "/openai/v1/models/{name}"]) {
    const error = await client.api.GET(path, { params }).catch((error) => error);
    assert.ok(error instanceof AnserError);
    assert.deepEqual([error.status, error.code], [404, "not_found"]);
    assert.match(error.message, /'absent'/);
  }
  await assert.rejects(new Client({ apiKey: "wrong" }).usage(), { status: 401, code: "unauthenticated" });
});

test("a refusal names the field at fault", async () => {
  const body = { email: "no address", role: "viewer" };

  await assert.rejects(client.api.POST("/api/v1/invitations", { body }), { code: "invalid_request", field: "email" });
});

test("a name never reaches another route", async (t) => {
  const { url, seen } = await proxy(t, /./);
  const { api } = new Client({ url });
  for (const name of ["", ".", "..", undefined, "../balance", "a?b#c", "%2e%2e"]) {
    await assert.rejects(api.GET("/api/v1/jobs/{name}/logs", { params: { path: { name } } }), AnserError);
  }
  assert.deepEqual(
    seen.map(({ url }) => url),
    ["..%2Fbalance", "a%3Fb%23c", "%252e%252e"].map((name) => `/api/v1/jobs/${name}/logs`),
  );
});

test("a list gives every item, and fetches a page only when it is needed", async (t) => {
  const names = ["a", "b", "c", "d"];
  for (const name of names) await client.api.POST("/api/v1/keys", { body: { name } });
  const { url, seen } = await proxy(t, /keys/);
  const keys = new Client({ url }).list("/api/v1/keys", { params: { query: { limit: 2 } } });

  const { value: first } = await keys.next();
  assert.equal(seen.length, 1);
  assert.deepEqual([first, ...(await all(keys))].map(({ name }) => name).sort(), [...names, "owner"]);
  assert.equal(seen.length, 3);
});
