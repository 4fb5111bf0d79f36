// The Node host of `matrix.py`, which describes what a host does.

import assert from "node:assert";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Guard } from "callward";

const [config, file] = process.argv.slice(2);
const session = new Guard(JSON.parse(config)).session({ name: "bench" });

function play(messages) {
  for (const [place, message] of messages.entries()) {
    const { verdict } = session.inspect(place % 2 ? "server" : "client", message);
    assert(verdict === "pass" || verdict === "changed");
  }
}

const lines = readFileSync(file, "utf8").split("\n");
const calls = lines.map((line) => Buffer.from(line));
play(calls.splice(0, 2));
for await (const _ of createInterface({ input: process.stdin })) {
  const started = performance.now();
  play(calls);
  console.log((performance.now() - started) / 1e3);
}
