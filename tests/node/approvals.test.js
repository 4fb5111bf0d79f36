// A person's yes, from the host's own function or through the client.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { McpServer as Server1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { command, Guard } from "callward";
import {
  assertMasked,
  call,
  connect,
  gate,
  guarded,
  LEGACY,
  listen,
  MODERN,
  newGuard,
  onHttp,
} from "./peers.js";
import { build, SECRET } from "./server.js";

const ASK = { policy: { rules: [{ match: "echo", action: "approve" }] } };

for (const [choice, passes, asked] of [
  [true, true, 2],
  ["connection", true, 1],
  [false, false, 2],
  [undefined, false, 2],
  [1, false, 2],
]) {
  test(`only a clear yes lets a call through: ${choice}`, async (t) => {
    const approvals = [];
    const approve = (approval) => approvals.push(approval) && choice;
    const client = await guarded(t, newGuard(ASK, { approve }), { principal: "ada" });
    for (const text of ["a", `b ${SECRET}`]) {
      assert.equal((await call(client, "echo", { text })).startsWith(text[0]), passes);
    }
    const [first] = approvals;
    assert.deepEqual(
      [first.principal, first.tool, first.arguments],
      ["ada", "echo", { text: "a" }],
    );
    assert.equal(approvals.length, asked);
    assert.ok(!JSON.stringify(approvals).includes(SECRET));
  });
}

test("each of several waiting calls gets its own answer", async (t) => {
  const [texts, waiting, all] = [["a", "b", "c"], [], gate()];
  const approve = async ({ arguments: { text } }) => {
    if (waiting.push(text) === texts.length) all.open();
    await all;
    return text !== "b";
  };
  const client = await guarded(t, newGuard(ASK, { approve }));
  const results = await Promise.all(texts.map((text) => call(client, "echo", { text })));
  assert.deepEqual(
    results.map((text) => text.split(":")[0]),
    ["a", "error", "c"],
  );
});

test("other calls go on, and a terminal can answer instead", async (t) => {
  const asked = gate();
  const approve = (approval) => {
    asked.open(approval);
    return gate();
  };
  const client = await guarded(t, new Guard(ASK, { approve }));
  const held = call(client, "echo", { text: "a" });
  const { id, signal } = await asked;
  assertMasked(await call(client, "leak"));
  execFileSync(command, ["approve", id, "--yes"]);
  assert.deepEqual([await held, signal.aborted], ["a", true]);
});

const PLACES = {
  "a legacy client": async (t, guard) => [LEGACY, guard.wrap(new LEGACY.Http(await onHttp(t)))],
  "a modern client": async (t, guard) => [MODERN, guard.wrap(new MODERN.Http(await onHttp(t)))],
  "a modern server": async (t, guard) => {
    const url = await onHttp(t, () => guard.protect(build(), { name: "tests" }));
    return [MODERN, new MODERN.Http(url)];
  },
  "a legacy server": async (t, guard) => {
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
    await guard.protect(build(Server1), { name: "tests" }).connect(transport);
    return [
      LEGACY,
      new LEGACY.Http(await listen(t, (...http) => transport.handleRequest(...http))),
    ];
  },
};

for (const [place, open] of Object.entries(PLACES)) {
  test(`without a function the client is asked, by the guard of ${place}`, async (t) => {
    const decisions = ["once", "no"];
    const client = await connect(t, ...(await open(t, newGuard(ASK))), { elicitation: {} });
    client.setRequestHandler("elicitation/create", () => {
      return { action: "accept", content: { decision: decisions.shift() } };
    });
    assert.equal(await call(client, "echo", { text: "a" }), "a");
    assert.match(await call(client, "echo", { text: "b" }), /^error: /);
    assert.deepEqual(decisions, []);
  });
}
