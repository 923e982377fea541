// Runs in Chromium, for browser.test.js, and reports what it saw.
/* global document, DataTransfer, isSecureContext */

import { Client } from "anser";

import { deployChosen } from "./example.js";

const failureOf = (promise) => promise.catch(({ name, code }) => ({ name, code }));

async function visit() {
  const { tenant, credentials } = await (await fetch("/plan.json")).json();
  const client = new Client({ tenant });
  const signedOut = await failureOf(client.balance());
  await client.api.POST("/api/v1/auth/sign-in", { body: credentials });

  const chosen = new DataTransfer();
  chosen.items.add(new File([await (await fetch("/double.onnx")).blob()], "double.onnx"));
  const input = Object.assign(document.createElement("input"), { type: "file" });
  input.files = chosen.files;
  const bar = document.createElement("progress");
  const { version } = await deployChosen(tenant, input, bar);
  const { y } = await client.infer("chosen", { x: { data: Float32Array.of(1, 2), shape: [1, 2] } });

  const controller = new AbortController();
  const abortAtOnce = { signal: controller.signal, onProgress: () => controller.abort() };
  const aborted = await failureOf(client.upload("aborted", new Uint8Array(32 << 20), abortAtOnce));
  const refused = await failureOf(
    client.upload("refused", { "notes.txt": new Blob(), b: new Blob() }, { onProgress() {} }),
  );
  const withoutProgress = (await client.upload("plain", input.files)).main_file;

  let log = "";
  const options = { files: { "word.txt": new Blob(["żółć"]) }, onLog: (text) => (log += text) };
  const ran = await client.run(["cat", "word.txt"], options).then(
    () => log,
    ({ message }) => message,
  );
  return {
    isSecureContext,
    signedOut,
    version,
    bar: bar.value,
    y: [...y.data],
    aborted,
    refused,
    withoutProgress,
    ran,
  };
}

const report = await visit().catch((error) => ({ thrown: error.stack }));
await fetch("/report", { method: "POST", body: JSON.stringify(report) });
