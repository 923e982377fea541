import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { answer, folderOf, loseReply, pass, proxy } from "./support.js";

const { ANSER_TENANT: tenant, CREDENTIALS, EXAMPLE } = process.env;
const imports = {
  anser: "/node_modules/anser/dist/index.js",
  "openapi-fetch": "/node_modules/openapi-fetch/dist/index.mjs",
};
const PAGE = `<script type="importmap">${JSON.stringify({ imports })}</script><script type="module" src="/page.js"></script>`;

function site(onReport) {
  const plan = { tenant, credentials: JSON.parse(CREDENTIALS) };
  const script = (path) => answer(200, readFileSync(path), { "Content-Type": "text/javascript" });
  const routes = {
    "/": answer(200, PAGE, { "Content-Type": "text/html" }),
    "/page.js": script("test/page.js"),
    "/example.js": script(EXAMPLE),
    "/double.onnx": answer(200, readFileSync("double.onnx")),
    "/plan.json": answer(200, JSON.stringify(plan)),
    "/report": (request, response) => onReport(json(request).finally(() => response.end())),
  };
  return (request, response) => {
    const { url } = request;
    (url.startsWith("/node_modules/") ? script(`.${url}`) : (routes[url] ?? pass))(request, response);
  };
}

/** What page.js reports from `host`, when the reply to its first upload is lost. */
async function reportFrom(t, host) {
  let onReport;
  const report = new Promise((resolve) => (onReport = resolve));
  const { port } = await proxy(t, /^POST .*chosen\/versions/, [loseReply], site(onReport));
  const flags = [
    "--headless",
    "--no-sandbox",
    "--no-proxy-server",
    "--disable-background-networking",
    `--user-data-dir=${folderOf({})}`,
    `--host-resolver-rules=MAP ${host} 127.0.0.1, MAP * ~NOTFOUND`,
  ];
  const browser = spawn("chromium", [...flags, `http://${host}:${port}/`], { stdio: "ignore", signal: t.signal });
  const exit = once(browser, "exit");
  try {
    return await Promise.race([report, exit]);
  } finally {
    browser.kill();
    await exit;
  }
}

const EVERYWHERE = {
  signedOut: { name: "AnserError", code: "unauthenticated" },
  bar: 1,
  y: [2, 4],
  aborted: { name: "AbortError", code: DOMException.ABORT_ERR },
  refused: { name: "AnserError", code: "invalid_request" },
  withoutProgress: "double.onnx",
};
const timeout = 1000 * Number(process.env.PATIENCE);

test("a signed-in page deploys, infers and runs a job", { timeout }, async (t) => {
  assert.deepEqual(await reportFrom(t, "localhost"), { ...EVERYWHERE, isSecureContext: true, version: 1, ran: "żółć" });
});

test("a page on plain HTTP lacks only a job's files", { timeout }, async (t) => {
  const ran = "a job's files need a page on HTTPS or localhost";

  assert.deepEqual(await reportFrom(t, "plain.test"), { ...EVERYWHERE, isSecureContext: false, version: 2, ran });
});
