// The event loop turns while Redis keeps a guard waiting: waiting_host.js CONFIG

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Guard } from "../../bindings/node/dist/index.js";

const config = JSON.parse(process.argv[2]);
const redis = connect(new URL(config.state).port, "127.0.0.1");
const seen = new EventEmitter();
const wire = { start() {}, close() {}, send: async (message) => void seen.emit("sent", message) };
const guard = new Guard(config).hook({ tools: "note" }, () => {});
const transport = guard.wrap(wire, { name: "notes" });
transport.onmessage = (message) => seen.emit("received", message);
transport.onclose = () => seen.emit("closed");
await transport.start();

/** Only a loop that turns can let Redis go on. */
async function whilePaused(act, event) {
  const tell = (line) => redis.write(`${line}\r\n`) && once(redis, "data");
  await tell("CLIENT PAUSE 60000 WRITE");
  const coming = once(seen, event);
  act();
  assert.equal(await Promise.race([coming, sleep(100, "waiting")]), "waiting", event);
  await tell("CLIENT UNPAUSE");
  return (await coming)[0];
}

const send = (message) => transport.send({ jsonrpc: "2.0", ...message });
const answer = (message) => wire.onmessage({ jsonrpc: "2.0", ...message });
const call = (id) => send({ id, method: "tools/call", params: { name: "note" } });

await send({ id: 1, method: "tools/list" });
await whilePaused(() => answer({ id: 1, result: { tools: [{ name: "note" }] } }), "received");
assert.equal((await whilePaused(() => call(2), "sent")).method, "tools/call");
const { result } = await whilePaused(() => answer({ id: 2, result: { content: [] } }), "received");
assert.deepEqual(result, { content: [] });
await call(3);
await whilePaused(() => wire.onclose(), "closed");
redis.destroy();
