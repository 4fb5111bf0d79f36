/** Masks what a server on stdio would write straight to this process's standard error. */

import type { ChildProcess } from "node:child_process";
import type { Json } from "./hooks.js";
import { launchKey } from "./launch.js";
import type { Session } from "./session.js";

const DRAIN_MS = 200;

/** Calls `start`, in which the SDKs spawn the server before they first wait. */
export function startMasked<T>(transport: Json, session: Session, start: () => T): T {
  const key = launchKey(transport);
  const launch = transport[key];
  const child = (): ChildProcess | undefined => transport._process ?? transport.process;
  if (!launch || (launch.stderr ?? "inherit") !== "inherit" || child()) return start();
  transport[key] = { ...launch, stderr: "pipe" };
  try {
    return start();
  } finally {
    transport[key] = launch;
    relay(child(), session.logFilter());
  }
}

function relay(server: ChildProcess | undefined, filter: (bytes?: Uint8Array) => string): void {
  const log = server?.stderr;
  if (!log) return;
  const show = (bytes?: Uint8Array): void => {
    const lines = filter(bytes);
    if (lines) console.error("%s", lines.slice(0, -1));
  };
  log.on("data", show).on("end", () => show());
  // The SDKs hear that a server has gone only once its pipes have closed, and a process that it
  // left behind may hold this one.
  server.once("exit", () => setTimeout(() => log.destroy(), DRAIN_MS).unref());
}
