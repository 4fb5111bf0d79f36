/** What the SDKs' transports show of their server, in members that they do not promise to keep. */

import { CallwardError } from "./errors.js";
import type { Json } from "./hooks.js";
import { native } from "./native.js";

export function launchKey(transport: Json): string {
  return transport._serverParams ? "_serverParams" : "serverParams";
}

function launch(transport: Json): Json {
  return transport[launchKey(transport)];
}

export function defaultName(transport: Json): string {
  const { command, args } = launch(transport) ?? {};
  if (typeof command === "string") return native.nameFromCommand([command, ...(args ?? [])]);
  const url = transport._url ?? transport.url;
  if (url) return native.nameFromUrl(String(url));
  const advice = 'name it: wrap(transport, { name: "files" })';
  throw new CallwardError("usage", `this transport does not show its server; ${advice}`);
}

/** The environment and headers that the server is given. The core tells which are credentials. */
export function given(transport: Json): Record<string, string> {
  const headers = transport._requestInit?.headers ?? transport.headers;
  return { ...launch(transport)?.env, ...(headers && Object.fromEntries(new Headers(headers))) };
}
