import { api, servicePath } from "./api.js";
import { dialog, field } from "./dialogs.js";
import { h } from "./dom.js";
import { toast } from "./parts.js";

/** @import { Service } from "./types.js" */

/** @param {string} value */
const urlInput = (value) =>
  h("input", {
    name: "url",
    type: "url",
    value,
    required: true,
    placeholder: "https://example.com/mcp",
  });

/** @param {number} [minutes] */
async function frequencyField(minutes) {
  const least = (await api("GET", "overview")).min_check_frequency;
  const value = minutes ?? Math.max(least, 15);
  const input = h("input", { name: "minutes", type: "number", min: 0, value, required: true });
  const hint = `At least ${least}, or 0 for no scheduled checks.`;
  return { input, element: field("Minutes between checks", input, hint) };
}

export async function addService() {
  const name = h("input", {
    name: "name",
    required: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  const [url, minutes] = [urlInput(""), await frequencyField()];
  /** @param {AbortSignal} cancelled */
  const submit = async (cancelled) => {
    const addition = {
      name: name.value.trim(),
      upstream_url: url.value,
      check_frequency_minutes: minutes.input.valueAsNumber,
    };
    const service = await api("POST", "services", addition, cancelled);
    toast(`${service.name} was added.`);
    location.hash = `#/services/${service.name}`;
  };
  dialog(
    "Add a service",
    { label: "Add and take snapshot", submit },
    field("Name", name, "Letters, digits, - and _. Clients connect to /name/mcp."),
    field(
      "Upstream URL",
      url,
      "Callward saves the server's tools, prompts and resources as they are now. Later changes to that snapshot need approval.",
    ),
    minutes.element,
  );
}

/** @param {Service} service */
export async function editService({ name, upstream_url, in_config, check_frequency_minutes }) {
  const [url, minutes] = [
    urlInput(upstream_url ?? ""),
    await frequencyField(check_frequency_minutes),
  ];
  /** @param {AbortSignal} cancelled */
  const submit = async (cancelled) => {
    const update = {
      upstream_url: in_config ? undefined : url.value,
      check_frequency_minutes: minutes.input.valueAsNumber,
    };
    await api("PATCH", servicePath(name), update, cancelled);
    toast(`${name} was saved.`);
    location.hash = `#/services/${name}`;
  };
  const hidden = upstream_url?.includes("***")
    ? " *** stands for a hidden part, which is kept if the host stays the same."
    : "";
  dialog(
    `Edit ${name}`,
    { label: "Save", submit },
    in_config
      ? h("p", "muted", "Its address is set in the config.")
      : field(
          "Upstream URL",
          url,
          `A new URL disables the service until its snapshot is approved.${hidden}`,
        ),
    minutes.element,
  );
}

/** @param {Service} service */
export function deleteService({ name, in_config }) {
  const submit = async () => {
    await api("DELETE", servicePath(name));
    toast(`${name} was deleted.`);
    location.hash = "#/services";
  };
  const again = in_config ? " It is in the config, so it comes back at the next start." : "";
  const text = `Its clients are disconnected, its waiting calls are denied, and its snapshots are forgotten.${again}`;
  dialog(
    `Delete ${name}?`,
    { label: "Delete service", kind: "danger", submit },
    h("p", "muted", text),
  );
}

/** @param {Service} service */
export async function showClientConfig({ name }) {
  const { config } = await api("GET", `${servicePath(name)}/client-config`);
  const text = JSON.stringify({ mcpServers: config }, null, 2);
  const submit = async () => {
    // Browsers offer the clipboard only over HTTPS and on loopback.
    if (!navigator.clipboard) throw new Error("Select the text, and copy it by hand.");
    await navigator.clipboard.writeText(text);
    toast("The config was copied.");
  };
  dialog(
    `Connect a client to ${name}`,
    { label: "Copy", submit },
    h("p", "muted", "Add this to the client's MCP settings."),
    h("pre", "code", text),
  );
}
