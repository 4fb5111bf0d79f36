// A tool that runs in the host, and appears beside every server's own.

export function addWhoami(guard) {
  const annotations = { readOnlyHint: true, openWorldHint: false };
  guard.tool(
    { name: "whoami", description: "Tells whom you act for.", annotations },
    (_arguments, { principal, server }) => ({ principal, server }),
  );
}
