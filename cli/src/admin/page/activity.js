// The audit log as it grows.

import { api } from "./api.js";
import { chart } from "./chart.js";
import { h, live } from "./dom.js";
import { badge, counted, empty, heading, messageOf, toast } from "./parts.js";

/** @import { Activity, AuditRecord, Tone, View } from "./types.js" */

/** @type {Record<string, [Tone, string]>} */
const EVENTS = {
  call: ["info", "Call"],
  "result ok": ["good", "Result"],
  "result error": ["warn", "Error"],
  "result flagged": ["warn", "Flagged"],
  refused: ["bad", "Refused"],
  dropped: ["bad", "Dropped"],
  hook_failed: ["bad", "Hook failed"],
  check_failed: ["bad", "Check failed"],
  sign_in_failed: ["bad", "Sign-in failed"],
  drift_detected: ["warn", "Drift"],
  definition_changed: ["warn", "Changed"],
  definition_flagged: ["warn", "Flagged"],
  definition_withheld: ["bad", "Withheld"],
  definition_approved: ["good", "Approved"],
  approval_requested: ["warn", "Asked"],
  approval_answered: ["good", "Allowed"],
  "approval_answered no": ["bad", "Denied"],
};

/** @param {AuditRecord} record */
function row(record) {
  const { id, ts, event, outcome, findings, durationMs } = record;
  const words = `${event.charAt(0).toUpperCase()}${event.slice(1).replaceAll("_", " ")}`;
  const [tone, label] = EVENTS[`${event} ${outcome}`] ?? EVENTS[event] ?? ["plain", words];
  const detail =
    record.reason ??
    findings?.map(({ rule, count }) => `${count} × ${rule}`).join(", ") ??
    (durationMs === undefined ? JSON.stringify(record.arguments) : `${durationMs} ms`);
  const time = new Date(ts);
  const isToday = time.toDateString() === new Date().toDateString();
  const shown = isToday
    ? time.toLocaleTimeString(undefined, { hourCycle: "h23" })
    : time.toLocaleDateString();
  const line = h(
    "summary",
    { "data-key": `${id} line` },
    h("time", { class: "muted", datetime: ts, title: time.toLocaleString() }, shown),
    h("span", {}, badge(tone, label)),
    h("span", {}, record.server),
    h("code", {}, record.tool ?? record.prompt ?? record.resource ?? record.name ?? record.method),
    h("span", "muted wide", record.principal),
    h("span", "muted wide", detail),
  );
  return h("details", { "data-key": id }, line, h("pre", "code", JSON.stringify(record, null, 2)));
}

/** @param {Activity} activity */
function report(activity) {
  const { records, matching, cut_before: cut } = activity;
  const titles = ["Time", "Event", "Server", "Subject", "Principal", "Detail"];
  const head = h(
    "div",
    { class: "titles", "aria-hidden": "true" },
    titles.map((title, at) => h("span", at > 3 ? "wide" : "", title)),
  );
  const more = matching > records.length ? `The newest ${records.length} of ` : "";
  const older = cut
    ? ` Those before ${new Date(cut).toLocaleString()} are left out; callward audit has them.`
    : "";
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
      : h("div", "card log", head, records.map(row)),
    (matching > 0 || cut) && h("p", "muted", `${more}${counted(matching, "record")}.${older}`),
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
  period.value = "60";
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
    placeholder: "Search tools, principals, rules and ids",
  });
  const controls = [search, servers, select("kind", "Kind of event", kinds), period];
  const content = h("div", "stack");
  const load = async () => {
    const chosen = controls.filter(({ value }) => value).map(({ name, value }) => [name, value]);
    /** @type {Activity} */
    const activity = await api("GET", `audit?${new URLSearchParams(chosen)}`);
    const known = new Set([...servers.options].map(({ value }) => value));
    servers.append(
      ...activity.servers.filter((name) => !known.has(name)).map((name) => h("option", {}, name)),
    );
    return activity;
  };
  const draw = live(content, load, report);
  const input = () => draw().catch((error) => toast(messageOf(error), "bad"));
  const isLive = h("input", { type: "checkbox", checked: true });
  const about = "Calls, refusals and findings, from the audit log.";
  return {
    title: "Activity",
    element: h(
      "div",
      {},
      heading("Activity", about, h("label", "button", isLive, "Live")),
      h("div", { class: "filters", role: "search", input }, controls),
      content,
    ),
    // A record that someone has opened must not scroll away.
    refresh: async () =>
      isLive.checked && !content.querySelector("details[open]") ? draw() : undefined,
  };
}
