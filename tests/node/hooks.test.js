// Hooks, local tools and the examples, under the official client.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import {
  assertMasked,
  auditLog,
  call,
  gate,
  guarded,
  listen,
  newGuard,
  project,
  ROOT,
} from "./peers.js";
import { ATTACK, SECRET } from "./server.js";

function example(name) {
  const copy = join(project(), `${name}.mjs`);
  copyFileSync(join(ROOT, `bindings/node/examples/${name}.mjs`), copy);
  return import(pathToFileURL(copy));
}

const KINDS = { plain: (hook) => hook, async: (hook) => async (message) => hook(message) };

for (const [kind, as] of Object.entries(KINDS)) {
  test(`${kind}: requests pass in order, and results in reverse`, async (t) => {
    const mark = (letter) =>
      as((message) => {
        if (message.stage === "request") message.arguments.text += letter;
        else message.result.content[0].text += letter.toUpperCase();
        return message.change();
      });
    const guard = newGuard().hook({ tools: "echo" }, mark("a")).hook({ tools: "echo" }, mark("b"));
    const client = await guarded(t, guard.hook({ servers: "other" }, mark("x")));
    const texts = [..."0123456789"];
    assert.deepEqual(
      await Promise.all(texts.map((text) => call(client, "echo", { text }))),
      texts.map((text) => `${text}abBA`),
    );
  });

  test(`${kind}: abort, respond and recover`, async (t) => {
    const contents = [{ uri: "notes://broken", text: "spare" }];
    const guard = newGuard()
      .hook(
        { tools: "die" },
        as((message) => message.abort("not on Fridays")),
      )
      .hook(
        { tools: "echo", on: "request" },
        as((message) => message.respond(`cached ${SECRET}`)),
      )
      .hook(
        { on: "error" },
        as((message) => message.respond({ contents })),
      );
    const client = await guarded(t, guard);
    assert.match(await call(client, "die"), /^error: .*not on Fridays/);
    assertMasked(await call(client, "echo", { text: "a" }));
    assert.deepEqual((await client.readResource({ uri: "notes://broken" })).contents, contents);
  });

  test(`${kind}: a broken hook refuses, unless it observes`, async (t) => {
    const broken = [
      (m) => m.no.such,
      () => false,
      (m) => m.params,
      (m) => m.change(1n),
      () => Promise.reject(),
      gate,
    ];
    for (const hook of broken) {
      const guard = newGuard()
        .hook({ tools: "lookup", timeoutMs: 50 }, as(hook))
        .hook({ tools: "echo", timeoutMs: 50, observer: true }, as(hook));
      const client = await guarded(t, guard);
      // The guard's timer does not keep the process alive, and in memory nothing else does.
      const alive = setInterval(() => {}, 1000);
      t.after(() => clearInterval(alive));
      assert.match(await call(client, "lookup", { region: "eu" }), /a hook failed/);
      assert.equal(await call(client, "echo", { text: "a" }), "a");
    }
  });

  test(`${kind}: a hook sees placeholders, and adds to the audit record`, async (t) => {
    const [state, seen] = [project(), gate()];
    const note = (message) => {
      seen.open(message);
      message.audit.ticket = 7;
    };
    const guard = newGuard({ state }).hook({ tools: "leak", on: "result" }, as(note));
    await call(await guarded(t, guard, { principal: "ada" }), "leak");
    const { result, from, server, principal, tool, findings } = await seen;
    assertMasked(JSON.stringify(result));
    assert.deepEqual([from, server, principal, tool], ["client", "tests", "ada", "leak"]);
    assert.equal(findings[0].kind, "secret");
    assert.deepEqual(auditLog(state).at(-1).fields, { ticket: 7 });
  });
}

test("a slow hook holds up only its own message", async (t) => {
  const release = gate();
  const client = await guarded(
    t,
    newGuard().hook({ tools: "leak" }, () => release),
  );
  const held = call(client, "leak");
  assert.equal(await call(client, "echo", { text: "a" }), "a");
  release.open();
  assertMasked(await held);
});

test("a local tool is listed and guarded", async (t) => {
  const inputSchema = { type: "object", properties: { names: { type: "array" } } };
  const guard = newGuard()
    .tool({ name: "find", inputSchema }, ({ names }) => ({ names: names.sort() }))
    .tool({ name: "token" }, async () => SECRET);
  const client = await guarded(t, guard);
  assert.deepEqual((await client.listTools()).tools.at(-2), { name: "find", inputSchema });
  assert.equal(await call(client, "find", { names: ["b", "a"] }), '{"names":["a","b"]}');
  assert.match(await call(client, "find"), /^error: The tool failed: TypeError/);
  assertMasked(await call(client, "token"));
});

test("a listener takes the events, and may fail", async (t) => {
  const [names, printed] = [[], t.mock.method(console, "error", () => {})];
  const onEvent = ({ name }) => {
    names.push(name);
    throw new Error("a bug of the host's");
  };
  assertMasked(await call(await guarded(t, newGuard({}, { onEvent })), "leak"));
  assert.deepEqual([names, printed.mock.callCount()], [["masked", "pinned", "masked"], 3]);
});

test("the whoami example", async (t) => {
  const guard = newGuard();
  (await example("whoami")).addWhoami(guard);
  const text = await call(await guarded(t, guard, { principal: "ada" }), "whoami");
  assert.deepEqual(JSON.parse(text), { principal: "ada", server: "tests" });
});

test("the judge example", async (t) => {
  const [guard, asked, verdicts] = [newGuard(), [], ["ATTACK", "SAFE"]];
  const url = await listen(t, async (request, response) => {
    asked.push((await json(request)).messages.at(-1).content.includes(ATTACK));
    response.end(JSON.stringify({ choices: [{ message: { content: verdicts.shift() } }] }));
  });
  (await example("judge")).addJudge(guard, url, "small");
  const client = await guarded(t, guard);
  assert.equal(await call(client, "echo", { text: "a" }), "a");
  const [withheld, passed] = [await call(client, "page"), await call(client, "page")];
  assert.match(withheld, /the judge found/);
  assert.deepEqual([withheld.includes(ATTACK), passed.includes(ATTACK)], [false, true]);
  assert.deepEqual(asked, [true, true]);
});

test("the Cedar example", async (t) => {
  const guard = newGuard();
  (await example("cedar")).addCedar(guard);
  const ada = await guarded(t, guard, { principal: "ada" });
  assert.equal(await call(ada, "echo", { text: "a" }), "a");
  assert.match(await call(ada, "echo", { text: "DROP TABLE" }), /Cedar/);
  assert.match(await call(ada, "lookup", { region: "eu" }), /Cedar/);
  const admin = await guarded(t, guard, { principal: "admin" });
  assert.equal(await call(admin, "lookup", { region: "eu" }), "eu");
});
