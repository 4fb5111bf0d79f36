// The audit log as it grows.

import { api } from "./api.js";
import { chart } from "./chart.js";
import { h, live } from "./dom.js";
import { badge, clock, counted, empty, heading, messageOf, toast } from "./parts.js";

/** @import { Activity, AuditRecord, Label, View } from "./types.js" */

/** @param {AuditRecord} record @param {Label} [label] */
function row(record, label) {
  if (!label) return null;
  const { tone, title, detail } = label;
  const { id, ts } = record;
  const time = new Date(ts);
  const isToday = time.toDateString() === new Date().toDateString();
  const shown = isToday ? clock(ts) : time.toLocaleDateString();
  const line = h(
    "summary",
    { "data-key": `${id} line` },
    h("time", { class: "muted", datetime: ts, title: time.toLocaleString() }, shown),
    h("span", {}, badge(tone, title)),
    h("span", {}, record.server),
    h("code", {}, record.tool ?? record.prompt ?? record.resource ?? record.name ?? record.method),
    h("span", "muted", record.principal !== "local" && record.principal),
    h("span", { class: "muted detail", title: detail }, detail),
  );
  return h("details", { "data-key": id }, line, h("pre", "code", JSON.stringify(record, null, 2)));
}

/** The filters, which the address keeps. */
const filters = () => new URLSearchParams(location.hash.split("?")[1]);

/** Which records these are, and the way to the others. @param {Activity} activity */
function pager({ records, matching, newer, cut_before: cut }) {
  /** @param {string} label @param {string} [before] */
  const link = (label, before) => {
    const query = filters();
    if (before) query.set("before", before);
    else query.delete("before");
    return h("a", { class: "button", href: `#/activity?${query}` }, label);
  };
  const last = newer + records.length;
  const part = records.length > 0 && matching > records.length ? `${newer + 1} to ${last} of ` : "";
  const older = cut
    ? ` Those before ${new Date(cut).toLocaleString()} are left out; the command “callward audit” shows them.`
    : "";
  return h(
    "div",
    "between pager",
    h("p", "muted", `${part}${counted(matching, "record")}.${older}`),
    h(
      "div",
      "actions",
      filters().has("before") && link("Newest"),
      last < matching && link("Older", records.at(-1)?.id),
    ),
  );
}

/** @param {Activity} activity */
function report(activity) {
  const { records, labels } = activity;
  const titles = ["Time", "Event", "Server", "Subject", "Principal", "Detail"];
  const head = h(
    "div",
    { class: "titles", "aria-hidden": "true" },
    titles.map((title) => h("span", {}, title)),
  );
  return [
    h(
      "div",
      "figures",
      chart("Calls", "info", activity.calls, activity),
      chart("Refusals", "bad", activity.refusals, activity),
      chart("Findings", "warn", activity.findings, activity),
    ),
    records.length === 0
      ? empty("activity", "No records", "Nothing in this period fits the filters.")
      : h(
          "div",
          "card log",
          head,
          records.map((record, at) => row(record, labels[at])),
        ),
    pager(activity),
  ];
}

/** @param {string} name @param {string} label @param {Record<string, string>} options */
function select(name, label, options) {
  const all = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  return h("select", { name, "aria-label": label }, all);
}

/** @returns {View} */
export function activityView() {
  const servers = select("server", "Server", { "": "All servers" });
  const period = select("minutes", "Period", {
    15: "Last 15 minutes",
    60: "Last hour",
    1440: "Last 24 hours",
    10080: "Last 7 days",
  });
  const kinds = {
    "": "All events",
    calls: "Calls",
    refusals: "Refusals",
    findings: "Findings",
    trust: "Trust and admin",
  };
  const search = h("input", {
    type: "search",
    name: "search",
    "aria-label": "Search",
    placeholder: "Search any word or id in the records",
  });
  const controls = [search, servers, select("kind", "Kind of event", kinds), period];
  const server = filters().get("server");
  if (server) servers.append(h("option", {}, server));
  for (const control of controls) control.value = filters().get(control.name) ?? "";
  period.value ||= "60";
  const content = h("div", "stack");
  const load = async () => {
    /** @type {Activity} */
    const activity = await api("GET", `audit?${filters()}`);
    const known = new Set([...servers.options].map(({ value }) => value));
    servers.append(
      ...activity.servers.filter((name) => !known.has(name)).map((name) => h("option", {}, name)),
    );
    // The links to other pages hold the filters, so those count as a change too.
    return { ...activity, query: String(filters()) };
  };
  const draw = live(content, load, report);
  const paused = h("p", { class: "paused", role: "status" });
  const isLive = h("input", { type: "checkbox", checked: true });
  const hasOpenRecord = () => !!content.querySelector("details[open]");
  const showPause = () => {
    const isPaused = isLive.checked && hasOpenRecord();
    const text = isPaused ? "Updates are paused while a record is open." : "";
    if (paused.textContent !== text) paused.textContent = text;
  };
  content.addEventListener("toggle", showPause, { capture: true });
  isLive.addEventListener("change", showPause);
  const input = () => {
    const chosen = controls.filter(({ value }) => value).map(({ name, value }) => [name, value]);
    history.replaceState(null, "", `#/activity?${new URLSearchParams(chosen)}`);
    draw().then(showPause, (error) => toast(messageOf(error), "bad"));
  };
  const about = "Calls, refusals and findings, from the audit log.";
  return {
    title: "Activity",
    element: h(
      "div",
      {},
      heading("Activity", about, h("label", "button", isLive, "Live")),
      h("div", { class: "filters", role: "search", input }, controls),
      content,
      paused,
    ),
    // A record that someone has opened must not scroll away.
    refresh: async () => (isLive.checked && !hasOpenRecord() ? draw() : undefined),
  };
}
