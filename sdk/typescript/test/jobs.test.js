import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { Client, JobFailedError } from "anser";

import { all, answer, cutReplyAfter, folderOf, loseRequest, proxy } from "./support.js";

const client = new Client();
const FOREVER = ["sh", "-c", "echo begun; sleep 600"];
const LISTING = "find . ! -type d | LC_ALL=C sort";

async function outputOf(script, options, by = client) {
  let log = "";
  await by.run(["sh", "-c", script], { ...options, onLog: (text) => (log += text) });
  return log.trimEnd().split("\n");
}

const jobNamed = async (name) => (await client.api.GET("/api/v1/jobs/{name}", { params: { path: { name } } })).data;
const empty = (...names) => Object.fromEntries(names.map((name) => [name, ""]));

describe("jobs", { concurrency: true }, () => {
  test("a folder arrives with its modes, links, empty folders and long names", async () => {
    const long = `${"ż".repeat(80)}/${"n".repeat(120)}`;
    const files = folderOf({
      "go.sh": "#!/bin/sh\necho ran",
      [long]: "far\n",
      block: "x".repeat(512),
      "bare/.git": "",
    });
    chmodSync(join(files, "go.sh"), 0o755);
    symlinkSync(long, join(files, "link"));
    let progress;

    const script = "./go.sh; cat link; readlink link; wc -c < block; find bare";
    const output = await outputOf(script, { files, onProgress: (step) => (progress = step) });
    assert.deepEqual(output, ["ran", "far", long, "512", "bare"]);
    assert.ok(progress.sent > 0 && progress.sent === progress.total);
  });

  test("a repository's ignore files leave out what they do for the command line", async () => {
    const top = folderOf({
      ".git/info/exclude": "excluded",
      ".gitignore": "*.log\n/project/anchored\ndata/\nCASE",
      "project/.anserignore": "private\n!data/",
      "project/sub/.gitignore": "!kept.log\n!private",
      ...empty(...["excluded", "global", "a.log", "anchored", "private", "case"].map((name) => `project/${name}`)),
      ...empty(...["kept.log", "b.log", "anchored", "private"].map((name) => `project/sub/${name}`)),
      ...empty("project/data/rows.csv", "project/data/c.log"),
    });
    process.env.XDG_CONFIG_HOME = folderOf({ "git/ignore": "global" });
    const kept = [".anserignore", "case", "data/rows.csv", "sub/.gitignore", "sub/anchored", "sub/kept.log"];

    const output = await outputOf(LISTING, { files: join(top, "project") });
    assert.deepEqual(
      output,
      kept.map((name) => `./${name}`),
    );
    const command = ["run", "--folder", join(top, "project"), "--", "sh", "-c", LISTING];
    const { stdout } = await promisify(execFile)(process.env.ANSER_BIN, command);
    assert.deepEqual(stdout.trimEnd().split("\n"), output);
  });

  test("outside a repository, only the folder's own ignore files count", async () => {
    const top = folderOf({ ".gitignore": "*", "project/.gitignore": "b", ...empty("project/a", "project/b") });

    assert.deepEqual(await outputOf(LISTING, { files: join(top, "project") }), ["./.gitignore", "./a"]);
  });

  test("files in memory arrive under their paths, and fields reach the job", async () => {
    const files = { "a/b/c.txt": new Blob(["deep "]), "d.txt": new TextEncoder().encode("flat ") };
    const setup = { variables: { WORD: "set" } };

    assert.deepEqual(await outputOf("cat a/b/c.txt d.txt; echo $WORD", { files, setup }), ["deep flat set"]);
  });

  test("a job that fails is thrown", async () => {
    const error = await client.run(["sh", "-c", "exit 3"], { name: "failing" }).catch((error) => error);

    assert.ok(error instanceof JobFailedError);
    assert.deepEqual([error.job.name, error.job.state, error.job.exit_code], ["failing", "failed", 3]);
  });

  test("an abort cancels the job", async () => {
    const controller = new AbortController();
    const options = { name: "aborted", signal: controller.signal, onLog: () => controller.abort() };

    await assert.rejects(client.run(FOREVER, options), { name: "AbortError" });
    await all(client.logs("job", "aborted", { follow: true }));
    assert.equal((await jobNamed("aborted")).cause, "cancelled");
  });

  test("a log resumes within a character, and outlasts more failures than there are retries", async (t) => {
    const faults = [cutReplyAfter(3), answer(502, ""), loseRequest, cutReplyAfter(3)];
    const { url, seen } = await proxy(t, /logs/, faults);

    assert.deepEqual(await outputOf("echo a鹅🪿z", { name: "cut" }, new Client({ url, retries: 0 })), ["a鹅🪿z"]);
    const offsets = seen.map((request) => new URL(request.url, url).searchParams.get("offset"));
    assert.deepEqual(offsets, ["0", "3", "3", "3", "6"]);
    assert.equal((await all(client.logs("job", "cut", { offset: 4 }))).join(""), "🪿z\n");
  });

  test("a follower that stops reading hangs up, and leaves the job alone", async (t) => {
    const { name } = await client.run(FOREVER, { wait: false });
    const { url, seen } = await proxy(t, /logs/);
    const log = new Client({ url }).logs("job", name, { follow: true });

    assert.equal((await log.next()).value, "begun\n");
    await Promise.all([new Promise((resolve) => seen[0].socket.on("close", resolve)), log.return()]);
    assert.match((await jobNamed(name)).state, /starting|running/);
  });

  test("each kind of log has its route", async () => {
    for (const kind of ["job", "workspace", "vm", "build"]) {
      await assert.rejects(all(client.logs(kind, "absent", { follow: true })), { status: 404, message: /'absent'/ });
    }
  });
});
