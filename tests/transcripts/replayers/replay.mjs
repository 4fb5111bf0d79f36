// Hosts the Node package for the transcripts. player/embedded.py has the protocol.

import { createInterface } from "node:readline";
import { Guard } from "callward";

// The transcript answers in its place, through the session.
const unused = () => {};
let approve;
let guard;
let session;

function obey(verb, rest) {
  if (verb === "client" || verb === "server") return session.inspect(verb, rest);
  if (verb === "expire" || verb === "close") return session[verb]();
  const [, first, second] = /^(\S*) ?(.*)$/s.exec(rest);
  if (verb === "resume") return session.resume(Number(first), second);
  if (verb === "session") session = guard.session({ name: first, principal: second });
  else if (verb === "guard") guard = new Guard(JSON.parse(rest), { approve });
  else if (verb === "approver") approve = unused;
  else guard[verb](JSON.parse(rest), unused);
  return { verdict: "idle", send: [], asks: [], withdrawn: [], events: [] };
}

// Latin-1 keeps every byte, valid UTF-8 or not.
for await (const line of createInterface({ input: process.stdin.setEncoding("latin1") })) {
  const space = line.indexOf(" ");
  const rest = Buffer.from(line.slice(space + 1), "latin1");
  const step = obey(line.slice(0, space), rest);
  for (const { to, text } of step.send) console.log(`${to} ${text ?? rest}`);
  for (const { ticket, responder, index, question } of step.asks) {
    console.log(`ask ${ticket} ${responder} ${index} ${question}`);
  }
  for (const ticket of step.withdrawn) console.log(`withdrawn ${ticket}`);
  for (const { message } of step.events) console.log(`log ${message}`);
  console.log(`done ${step.verdict}`);
}
