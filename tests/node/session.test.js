// The session API, as a host with a loop of its own uses it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMasked, newGuard } from "./peers.js";
import { SECRET } from "./server.js";

const ping = (id) => JSON.stringify({ jsonrpc: "2.0", id, method: "ping" });

test("an untouched message is the original, and a changed one is text", async () => {
  const session = newGuard().session({ name: "tests" });
  const passed = session.inspect("client", Buffer.from(ping(1)));
  assert.deepEqual([passed.verdict, passed.send], ["pass", [{ to: "server", text: null }]]);
  const answer = `{"jsonrpc":"2.0","id":1,"result":{"note":"\ud800😀 ${SECRET}"}}`;
  const step = await session.inspectAsync("server", answer);
  const { note } = JSON.parse(step.send[0].text).result;
  assertMasked(note);
  assert.ok(note.startsWith("\ud800😀 "));
  assert.equal(step.findings[0].pointer, "/result/note");
  assert.equal(step.events[0].name, "masked");
  assert.equal(session.inspect("client", Uint8Array.of(0xff, 0x7b)).verdict, "refused");
});

test("a hook is asked, and can run out of time", async () => {
  const guard = newGuard().hook({ timeoutMs: 5000 }, (message) => message.respond({ by: "hook" }));
  const [session, now] = [guard.session({ name: "tests" }), 1_800_000_000_123];
  const [first] = session.inspect("client", ping(1), now).asks;
  const [second] = session.inspect("client", ping(2), now).asks;
  assert.deepEqual([first.responder, first.index], ["hook", 0]);
  const [reply] = session.resume(first.ticket, await guard.answer(first), now).send;
  assert.deepEqual(JSON.parse(reply.text).result, { by: "hook" });
  assert.equal(session.deadline(), now + 5000);
  const step = session.expire(session.deadline());
  assert.deepEqual([step.verdict, step.withdrawn], ["refused", [second.ticket]]);
  assert.equal(session.resume(second.ticket, { action: "continue" }).verdict, "idle");
});

test("closing answers what is open", () => {
  const session = newGuard().session({ name: "tests" });
  session.inspect("client", ping(1));
  const [{ to, text }] = session.close().send;
  assert.deepEqual([to, "error" in JSON.parse(text)], ["client", true]);
});
