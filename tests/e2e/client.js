// The official TypeScript client, driven over standard streams. peers.py has the protocol.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { server, wrap, answers, mode } = JSON.parse(process.argv[2]);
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
for (const [name, answer] of Object.entries(answers)) {
  const [method, report] = questions[name];
  client.setRequestHandler(method, ({ params }) => {
    report?.(params);
    return answer;
  });
}

async function obey({ name, arguments: given, cancel, method, params }) {
  if (method) return client[method](params);
  if (!name) return client.listTools();
  const controller = new AbortController();
  const onprogress = ({ progress }) => {
    tell("progress", progress);
    if (cancel) controller.abort();
  };
  try {
    return await client.callTool(
      { name, arguments: given },
      { onprogress, signal: controller.signal },
    );
  } catch (error) {
    return controller.signal.aborted ? "cancelled" : { error: error.message };
  }
}

let transport = new StdioClientTransport(server);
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
