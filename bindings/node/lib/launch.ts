/** What the SDKs' transports show of their server, in members that they do not promise to keep. */

import { path } from "./builtins.js";
import { CallwardError } from "./errors.js";
import type { Json } from "./hooks.js";
import { native } from "./native.js";

export function launchKey(transport: Json): string {
  return transport._serverParams ? "_serverParams" : "serverParams";
}

function launch(transport: Json): Json {
  return transport[launchKey(transport)];
}

function url(transport: Json): string {
  return String(transport._url ?? transport.url ?? "");
}

export function defaultName(transport: Json): string {
  const { command, args } = launch(transport) ?? {};
  if (typeof command === "string") return native.nameFromCommand([command, ...(args ?? [])]);
  if (url(transport)) return native.nameFromUrl(url(transport));
  const advice = 'name it: wrap(transport, { name: "files" })';
  throw new CallwardError("usage", `cannot tell which server this transport leads to; ${advice}`);
}

/** The environment, headers and URL of the server. The core finds the credentials in them. */
export function given(transport: Json): Record<string, string> {
  const headers = transport._requestInit?.headers ?? transport.headers;
  const sent = headers && Object.fromEntries(new Headers(headers));
  return { url: url(transport), ...launch(transport)?.env, ...sent };
}

/** Where a server may look for a relative path: a file server takes its folders as arguments. */
export function folders(transport: Json): string[] {
  const { command, args = [], cwd = "" } = launch(transport) ?? {};
  return command ? [...args, ""].map((word) => path.resolve(String(cwd), String(word))) : [];
}
