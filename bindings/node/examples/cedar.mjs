// Lets Cedar decide on each call. It needs `npm install @cedar-policy/cedar-wasm`.

import { isAuthorized } from "@cedar-policy/cedar-wasm/nodejs";

const POLICIES = `
permit (principal == User::"admin", action, resource);
permit (principal, action == Action::"echo", resource) unless { context.text like "*DROP*" };
`;

export function addCedar(guard, policies = POLICIES) {
  guard.hook({ name: "cedar", on: "request", methods: "tools/call" }, (message) => {
    const { response } = isAuthorized({
      principal: { type: "User", id: message.principal },
      action: { type: "Action", id: message.tool },
      resource: { type: "Server", id: message.server },
      context: message.arguments,
      policies: { staticPolicies: policies },
      entities: [],
    });
    message.audit.cedar = response?.diagnostics.reason;
    // Cedar skips a policy that fails, and that one might have forbidden the call.
    if (response?.decision !== "allow" || response.diagnostics.errors.length > 0) {
      return message.abort("the Cedar policies do not permit it");
    }
  });
}
