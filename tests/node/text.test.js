// Scanning and redacting, configs, errors and the package itself.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { CallwardError, command, Guard, version } from "callward";
import { assertMasked, newGuard, project, ROOT } from "./peers.js";
import { ATTACK, SECRET } from "./server.js";

const require = createRequire(import.meta.url);
const PREFIXES = [
  "",
  "é€ ",
  "😀😀 ",
  "\ud800 \udfff\ud83d ",
  "\ufffd ",
  "x".repeat(5000),
  "é ".repeat(99_000),
  "a😀€".repeat(5000),
];

test("offsets index the caller's own string", async () => {
  const guard = newGuard();
  for (const prefix of PREFIXES) {
    const text = `${prefix} ${SECRET} ${prefix} ${SECRET}\n${ATTACK}`;
    const findings = guard.scan(text);
    const found = (kind) =>
      findings.filter((f) => f.kind === kind).map((f) => text.slice(f.start, f.end));
    assert.deepEqual(found("secret"), [SECRET, SECRET]);
    assert.ok(ATTACK.includes(found("injection")[0]));
    assert.deepEqual(await guard.scanAsync(text), findings);
    assert.deepEqual(guard.scan(prefix), []);
  }
});

test("redaction keeps the rest as it was", async () => {
  const guard = newGuard();
  assertMasked(guard.redact(SECRET));
  for (const prefix of PREFIXES) {
    const text = `${prefix} ${SECRET} ${prefix}`;
    assert.equal(guard.redact(text), `${prefix} ${guard.redact(SECRET)} ${prefix}`);
    assert.equal(await guard.redactAsync(text), guard.redact(text));
  }
});

test("a definition's findings point into its strings and keys", () => {
  const [key, note] = [`😀 ${SECRET}`, `é\ud800😀 ${SECRET}`];
  const tool = { name: "t", inputSchema: { properties: { [key]: { description: note } } } };
  const [inKey, inNote] = newGuard().scanTool(tool);
  assert.equal(key.slice(inKey.start, inKey.end), SECRET);
  assert.equal(note.slice(inNote.start, inNote.end), SECRET);
  assert.match(inNote.pointer, /\/description$/);
});

test("a config is an object, a path or the user's own", () => {
  const mail = "Write to ada.lovelace@gmail.com today.";
  assert.deepEqual(new Guard().scan(mail), []);
  const path = process.env.CALLWARD_CONFIG;
  writeFileSync(path, '\ufeff{ // ours\r\n"redaction": {"enableOptIn": ["email"],},}');
  for (const config of [
    undefined,
    path,
    pathToFileURL(path),
    { redaction: { enableOptIn: ["email"] } },
  ]) {
    assert.equal(new Guard(config).scan(mail)[0].kind, "pii");
  }
  assert.deepEqual(new Guard({}).scan(mail), []);
  assert.ok(!existsSync(process.env.CALLWARD_HOME));
});

test("errors have a code and say what to do", async () => {
  const guard = newGuard();
  const session = guard.session({ name: "a" });
  const misuses = [
    [() => new Guard({ polcy: {} }), "config", /did you mean `policy`/],
    [() => new Guard("absent.json"), "config", /absent\.json/],
    [() => new Guard(7), "config", /config/],
    [() => new Guard({ hooks: [{ url: "http://127.0.0.1:1" }] }), "config", /remote hooks/],
    [() => guard.hook({ tool: "a" }, () => {}), "config", /did you mean `tools`/],
    [() => guard.hook({ tools: "a" }), "usage", /function/],
    [() => guard.tool({ name: "a", timeoutMs: -1 }, () => {}), "usage", /timeoutMs/],
    [() => guard.session({ name: "a__b" }), "usage", /server's name/],
    [() => session.inspect("peer", "{}"), "usage", /`client` or `server`/],
    [() => session.inspect("client", {}), "usage", /string|String/],
    [() => session.expire(Number.NaN), "usage", /Date\.now/],
    [() => guard.scan(null), "usage", /string/i],
    [() => guard.scanTool("{"), "usage", /not valid JSON/],
    [() => guard.wrap({ start() {}, send() {} }), "usage", /name it/],
    [() => guard.wrap({ type: "http" }), "usage", /takes a transport/],
    [() => guard.protect({}, { name: "a" }), "usage", /takes a server/],
  ];
  for (const [misuse, code, message] of misuses) {
    assert.throws(misuse, { name: "CallwardError", code, message });
  }
  await assert.rejects(guard.scanAsync(7), CallwardError);
});

test("a panic is an error", () => {
  const { native } = require(join(require.resolve("callward"), "../native.js"));
  assert.throws(() => native.panicForTest(), /^Error: internal:/);
});

test("require and import give the same classes", () => {
  assert.equal(require("callward").Guard, Guard);
});

test("workers have guards of their own, and may be ended in mid-scan", async () => {
  const source = `
    const { parentPort, workerData } = require("node:worker_threads");
    const guard = new (require(workerData.path).Guard)({});
    parentPort.postMessage(guard.redact(workerData.text));
    guard.scanAsync(workerData.text.repeat(5000));`;
  const workerData = { path: require.resolve("callward"), text: `${SECRET} ` };
  const run = async () => {
    const worker = new Worker(source, { eval: true, workerData });
    assertMasked((await once(worker, "message"))[0]);
    await worker.terminate();
  };
  await Promise.all([run(), run(), run()]);
});

test("the package, the library and the command have one version", () => {
  const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  assert.equal(manifest.version, version);
  assert.equal(spawnSync(command, ["--version"]).stdout.toString(), `callward ${version}\n`);
});

test("the launcher passes on the streams and the exit status", () => {
  const launcher = join(
    require.resolve("callward/package.json"),
    "..",
    require("callward/package.json").bin.callward,
  );
  for (const words of [["scan"], ["no-such-command"]]) {
    const options = { input: SECRET, encoding: "utf8", cwd: project() };
    const [direct, launched] = [
      spawnSync(command, words, options),
      spawnSync(process.execPath, [launcher, ...words], options),
    ];
    assert.notEqual(direct.status, 0);
    assert.deepEqual([launched.status, launched.output], [direct.status, direct.output]);
  }
});
