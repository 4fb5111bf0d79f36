// Everything that awaits a person: held calls, drifted services and changed definitions.

import { api } from "./api.js";
import { changeCard } from "./changes.js";
import { h, live } from "./dom.js";
import { ago, badge, button, clock, empty, heading, toast } from "./parts.js";

/** @import { Change, Child, HeldCall, Service, View } from "./types.js" */

/** A machine with one user calls them `local`, which would only puzzle. @param {string} name */
const forUser = (name) => (name === "local" ? "" : `, for the user ${name}`);

/** @param {HeldCall} call */
function callCard(call) {
  /** @param {string} label @param {string} decision @param {"primary" | "danger"} [kind] */
  const choice = (label, decision, kind) => {
    const decide = async () => {
      const path = `approvals/${encodeURIComponent(call.id)}`;
      const { lapses_at: lapses } = await api("POST", path, { decision });
      const until = lapses ? ` The client has until ${clock(lapses)} to make the call again.` : "";
      const what = decision === "no" ? "denied." : `allowed.${until}`;
      toast(`${call.name} (${call.id}) was ${what}`);
    };
    return button(label, decide, { kind, key: `${call.id} ${call.reason}`, decides: true });
  };
  const who = h("span", "muted", ` on ${call.server}${forUser(call.principal)}`);
  return h(
    "article",
    "card call",
    h(
      "div",
      "between",
      h("h3", {}, h("code", {}, call.name), who),
      h("span", "muted", h("code", {}, call.id), " · ", ago(call.asked_at)),
    ),
    h("p", {}, badge("warn", call.rule), " ", call.reason),
    call.arguments && h("pre", "code", call.arguments),
    h(
      "p",
      "muted",
      `It can be answered until ${clock(call.expires_at)}. If its client has stopped waiting, `,
      "it has to make the call again soon after you allow it.",
    ),
    h(
      "div",
      "actions",
      choice("Deny", "no", "danger"),
      call.can_remember && choice("Allow for this connection", "connection"),
      choice("Allow once", "once", "primary"),
    ),
  );
}

/** @param {Service} service */
function driftCard({ name, enabled, waiting_snapshot: snapshot }) {
  if (!snapshot) return null;
  const about = h(
    "p",
    "muted",
    `${enabled ? "Drifted" : "Disabled"} · snapshot ${snapshot.id}, taken `,
    ago(snapshot.created_at),
  );
  const link = {
    class: "button warn",
    href: `#/services/${name}/${snapshot.id}`,
    "data-key": name,
  };
  return h(
    "article",
    "card call between",
    h("div", {}, h("h3", {}, name), about),
    h("a", link, "Review"),
  );
}

/** @param {Change} change */
function definitionCard(change) {
  const { server, kind, name, sha256, status, findings } = change;
  const approve = async () => {
    await api("POST", "changes/approve", { server, kind, name, sha256 });
    toast(`${name} is approved.`);
  };
  const label =
    status === "removed" ? "Confirm removal" : findings.length > 0 ? "Approve anyway" : "Approve";
  const key = `${server} ${kind} ${name} ${sha256}`;
  const action = button(label, approve, {
    kind: findings.length > 0 ? "danger" : "primary",
    key,
    decides: true,
  });
  return changeCard(change, ["Approved", "Now"], {
    footer: [h("span", "muted", `From ${server}`), action],
  });
}

/** @param {[HeldCall[], Service[], Change[]]} waiting */
function sections([calls, services, changes]) {
  const drifted = services.filter((service) => service.waiting_snapshot);
  // A drifted service's changes are approved with its snapshot.
  const others = changes.filter((change) => drifted.every(({ name }) => name !== change.server));
  /** @param {string} title @param {Child[]} cards */
  const section = (title, cards) =>
    cards.length > 0 && h("section", "stack", h("h2", {}, title), cards);
  if (calls.length + drifted.length + others.length === 0) {
    return empty(
      "check",
      "Nothing is waiting",
      "Calls that need approval, and tool definitions that changed, appear here as they come.",
    );
  }
  return [
    section("Calls", calls.map(callCard)),
    section("Drifted services", drifted.map(driftCard)),
    section("Definitions", others.map(definitionCard)),
  ];
}

/** @returns {View} */
export function inboxView() {
  const list = h("div", "sections");
  const load = () =>
    Promise.all([api("GET", "approvals"), api("GET", "services"), api("GET", "changes")]);
  const about = "Calls and changed definitions that are waiting for your decision.";
  return {
    title: "Approvals",
    element: h("div", {}, heading("Approvals", about), list),
    refresh: live(list, load, sections),
  };
}
