// The list of services.

import { api, servicePath } from "./api.js";
import { h, live } from "./dom.js";
import { ago, badge, button, counted, empty, heading, toast } from "./parts.js";
import { addService } from "./service-dialogs.js";

/** @import { Service, View } from "./types.js" */

/** @param {Service} service */
export function stateOf(service) {
  if (service.waiting_snapshot) return badge("warn", "Awaits approval");
  if (!service.enabled) return badge("plain", "Disabled");
  if (service.last_check_error) return badge("bad", "Check failed");
  return service.approved_snapshot ? badge("good", "Active") : badge("info", "First check due");
}

/** @param {Service} service */
export const addressOf = (service) => service.upstream_url ?? `stdio: ${service.command}`;

/** @param {Service} service */
export function scheduleOf({ check_frequency_minutes: minutes }) {
  if (minutes === 0) return "On request";
  return `Every ${minutes % 60 ? counted(minutes, "minute") : counted(minutes / 60, "hour")}`.replace(
    " 1 ",
    " ",
  );
}

/** @param {Service} service */
export function checkNow({ name }) {
  const check = async () => {
    /** @type {Service} */
    const checked = await api("POST", `${servicePath(name)}/check`);
    if (checked.last_check_error) toast(`${name} could not be listed.`, "bad");
    else if (checked.waiting_snapshot) toast(`${name} has changes that await approval.`, "warn");
    else toast(`${name} has not changed.`);
  };
  return button("Check now", check, { icon: "refresh", key: name });
}

/** @param {Service} service */
export function enabledSwitch({ name, enabled }) {
  const click = () =>
    api("PATCH", servicePath(name), { enabled: !enabled }).catch((error) =>
      toast(error.message, "bad"),
    );
  const state = { "aria-checked": String(enabled), "aria-label": `${name} is enabled` };
  return h("button", {
    type: "button",
    role: "switch",
    "data-key": `${name} switch`,
    click,
    ...state,
  });
}

/** @param {Service} service */
function row(service) {
  const { name, waiting_snapshot: waiting, last_check_at: checked } = service;
  const review = waiting && { class: "button warn", href: `#/services/${name}/${waiting.id}` };
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row" },
      h("a", { href: `#/services/${name}`, "data-key": `${name} link` }, name),
      h("div", "address", addressOf(service)),
    ),
    h("td", {}, stateOf(service)),
    h("td", "wide", checked ? ago(checked) : "Never"),
    h("td", "wide", scheduleOf(service)),
    h("td", {}, enabledSwitch(service)),
    h(
      "td",
      "end",
      review ? h("a", { ...review, "data-key": `${name} review` }, "Review") : checkNow(service),
    ),
  );
}

/** @param {Service[]} services */
function table(services) {
  if (services.length === 0) {
    const text =
      "Add a remote MCP server here, or name servers in the config. Clients then reach it through the guard.";
    return empty("services", "No services yet", text);
  }
  /** @param {string} label @param {string} tone @param {(service: Service) => unknown} fits */
  const figure = (label, tone, fits) => {
    const count = services.filter(fits).length;
    return h(
      "div",
      "card figure",
      h("span", "muted", label),
      h("strong", count ? tone : "", String(count)),
    );
  };
  const titles = [
    h("th", {}, "Service"),
    h("th", {}, "State"),
    h("th", "wide", "Last check"),
    h("th", "wide", "Checks"),
    h("th", {}, "Enabled"),
    h("th", {}, h("span", "unseen", "Actions")),
  ];
  return [
    h(
      "div",
      "figures",
      figure("Enabled", "", (service) => service.enabled),
      figure("Awaiting approval", "warn", (service) => service.waiting_snapshot),
      figure("Failing their check", "bad", (service) => service.last_check_error),
    ),
    h(
      "div",
      "card scrolls",
      h(
        "table",
        "services",
        h("thead", {}, h("tr", {}, titles)),
        h("tbody", {}, services.map(row)),
      ),
    ),
  ];
}

/** @returns {View} */
export function servicesView() {
  const list = h("div", "stack");
  const about =
    "When a server's tools, prompts or resources change (drift), it is disabled until someone approves the change.";
  const add = button("Add service", addService, { kind: "primary", icon: "plus" });
  return {
    title: "Services",
    element: h("div", {}, heading("Services", about, add), list),
    refresh: live(list, () => api("GET", "services"), table),
  };
}
