// The official TypeScript client, driven over standard streams. peers.py has the protocol.

import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { server, wrap, answers, mode, url, key } = JSON.parse(process.argv[2]);
const tell = (kind, value) => console.log(JSON.stringify([kind, value]));

const capabilities = Object.fromEntries(Object.keys(answers).map((name) => [name, {}]));
const client = new Client(
  { name: "test", version: "1" },
  { capabilities, versionNegotiation: { mode } },
);
const questions = {
  sampling: [
    "sampling/createMessage",
    (params) => tell("sampling", params.messages[0].content.text),
  ],
  elicitation: ["elicitation/create", (params) => tell("elicitation", params.message)],
  roots: ["roots/list"],
};
// The call under way: its order, and the controller that cancels it.
let current = {};
for (const [name, usual] of Object.entries(answers)) {
  const [method, report] = questions[name];
  client.setRequestHandler(method, async ({ params }, { mcpReq }) => {
    report?.(params);
    const answer = current.answer ?? usual;
    if (answer !== "never") return answer;
    const withdrawn = mcpReq.signal.aborted || once(mcpReq.signal, "abort");
    if (current.cancel) current.controller.abort();
    await withdrawn;
    tell("withdrawn", null);
    throw new Error("withdrawn");
  });
}

async function obey({ name, arguments: given, cancel, method, params, answer, round }) {
  if (method) return client[method](params);
  if (!name) return client.listTools();
  const controller = new AbortController();
  current = { answer, cancel, controller };
  const onprogress = ({ progress }) => {
    tell("progress", progress);
    // This client also reports each round as progress.
    if (cancel && !answer) controller.abort();
  };
  try {
    return await client.callTool(
      { name, arguments: given, ...round },
      { onprogress, signal: controller.signal, allowInputRequired: Boolean(round) },
    );
  } catch (error) {
    return controller.signal.aborted ? "cancelled" : { error: error.message };
  }
}

const headers = key ? { authorization: `Bearer ${key}` } : {};
let transport = url
  ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
  : new StdioClientTransport(server);
if (wrap) {
  const { Guard } = createRequire(`${wrap.project}/`)("callward");
  transport = new Guard(wrap.config).wrap(transport, { name: wrap.name });
}
await client.connect(transport);
tell("done", client.getNegotiatedProtocolVersion());
for await (const line of createInterface({ input: process.stdin })) {
  tell("done", await obey(JSON.parse(line)));
}
await client.close();
