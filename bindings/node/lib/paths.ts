import { join } from "node:path";

/** One package can carry the native parts of several systems, each in a folder of its own. */
export const system = `${process.platform}-${process.arch}`;
const folder = join(__dirname, "..", "native", system);

export const addon = join(folder, "callward.node");

/** The path of the native `callward` command. */
export const command = join(folder, process.platform === "win32" ? "callward.exe" : "callward");

export const missing =
  `Callward's native part for ${system} is missing or cannot be loaded. If this code is bundled, ` +
  'leave `callward` external: `serverExternalPackages: ["callward"]` in Next.js, or ' +
  "`--external:callward` in esbuild. Otherwise install a package that " +
  "was made for this system, or install from git with Rust at hand and scripts allowed.";
