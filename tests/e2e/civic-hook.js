// A hook written with Civic's own library. It prints its port, and ends with its input.

import { AbstractHook, createHookRouter } from "@civic/hook-common";
import { createHTTPServer } from "@trpc/server/adapters/standalone";

class Whole extends AbstractHook {
  name = "whole";

  async processCallToolRequest(request) {
    const { message } = request.params.arguments;
    if (message === "throw") throw new Error("this is not implemented on Fridays");
    if (message === "respond") {
      return { resultType: "respond", response: { content: [{ type: "text", text: "cached" }] } };
    }
    if (message === "change") request.params.arguments.message = "changed";
    return { resultType: "continue", request };
  }

  async processCallToolResult(response, original) {
    if (original.params.arguments.message === "shout") {
      response.content[0].text = response.content[0].text.toUpperCase();
    }
    return { resultType: "continue", response };
  }
}

// Its router has no procedure for any other message.
const partial = { name: "partial", processCallToolResult: new Whole().processCallToolResult };

const hook = process.argv[2] === "partial" ? partial : new Whole();
const server = createHTTPServer({ router: createHookRouter(hook) });
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
