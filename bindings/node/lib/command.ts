#!/usr/bin/env node
/** Starts the native command, and passes on signals and its exit status. It keeps off stdout. */

import { spawn } from "node:child_process";
import { command, missing } from "./paths.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const child = spawn(command, process.argv.slice(2), { stdio: "inherit" });
const forward = (signal: NodeJS.Signals): boolean => child.kill(signal);
for (const signal of SIGNALS) process.on(signal, forward);

child.on("error", (error) => {
  console.error(`${missing} (${error.message})`);
  process.exit(127);
});
child.on("exit", (status, signal) => {
  for (const each of SIGNALS) process.off(each, forward);
  process.exitCode = status ?? 1;
  if (signal) process.kill(process.pid, signal);
});
