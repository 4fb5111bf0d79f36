// One service: its state, its history, and the differences of one snapshot.

import { api, servicePath } from "./api.js";
import { changeCard } from "./changes.js";
import { h, live } from "./dom.js";
import { ago, badge, button, counted, empty, heading, icon, notice, toast } from "./parts.js";
import { deleteService, editService, showClientConfig } from "./service-dialogs.js";
import { addressOf, checkNow, enabledSwitch, scheduleOf, stateOf } from "./services.js";

/** @import { Change, Child, Service, Snapshot, View } from "./types.js" */

const SOURCES = {
  check: "Found by a check",
  traffic: "Seen in live traffic",
  new_url: "Found at a new URL",
  import: "Imported",
};
const MOST_CARDS = 200;

/** @param {Snapshot} snapshot */
function statusOf({ approved_status: status, waiting }) {
  if (status === "unapproved")
    return waiting ? badge("warn", "Waiting") : badge("plain", "Not approved");
  return status === "user_approved" ? badge("good", "Approved") : badge("info", "No drift");
}

/**
 * Only the newest snapshot and those that wait can be approved here. They are compared with the
 * approved one, since that is what an approval changes; any other with the approved one before it.
 * @param {Service} service @param {Snapshot[]} history @param {Snapshot} snapshot
 */
function comparisonFor(service, history, snapshot) {
  const canApprove = snapshot.waiting || (snapshot === history[0] && !!service.waiting_snapshot);
  const earlier = history.find(
    (other) => other.id < snapshot.id && other.approved_status !== "unapproved",
  );
  return { canApprove, base: canApprove ? service.approved_snapshot?.id : earlier?.id };
}

/** @param {string} name @param {Snapshot[]} history @param {Snapshot} shown */
function timeline(name, history, shown) {
  /** @param {Snapshot} snapshot */
  const item = (snapshot) => {
    const { id, times_seen: times } = snapshot;
    const link = { href: `#/services/${name}/${id}`, "data-key": `snapshot ${id}` };
    const top = h("span", "between", h("strong", {}, `Snapshot ${id}`), statusOf(snapshot));
    const when = h(
      "span",
      "muted",
      ago(snapshot.last_seen_at),
      times > 1 && ` · seen ${times} times`,
    );
    return h("li", {}, h("a", { ...link, "aria-current": id === shown.id && "true" }, top, when));
  };
  return h("section", "history", h("h2", {}, "History"), h("ol", "card", history.map(item)));
}

/** @param {string} name @param {Snapshot} snapshot */
async function approve(name, { id }) {
  const answer = await api("POST", `${servicePath(name)}/approve`, { snapshot_id: id });
  if (answer.enabled) toast(`Snapshot ${id} is approved, and ${name} is enabled.`);
  else if (answer.switched_off) toast(`Snapshot ${id} is approved, and ${name} stays disabled.`);
  else toast(`Snapshot ${id} is approved, but ${name} has changed again since.`, "warn");
}

/** @param {string} name @param {Snapshot} snapshot @param {ReturnType<typeof comparisonFor>} comparison @param {Change[]} changes */
function differences(name, snapshot, { base, canApprove }, changes) {
  const { id, source, snapshot_hash: hash } = snapshot;
  const flagged = changes.filter((change) => change.findings.length > 0).length;
  const what = base
    ? `${counted(changes.length, "change")} since snapshot ${base}`
    : counted(changes.length, "definition");
  const about = h(
    "p",
    "muted",
    `${SOURCES[source]} · ${what} · `,
    h("code", { title: hash }, hash.slice(0, 12)),
  );
  const action =
    canApprove &&
    button(`Approve snapshot ${id}`, () => approve(name, snapshot), {
      kind: flagged ? "danger" : "primary",
      icon: "check",
      key: `${name} ${base}`,
      decides: true,
    });
  /** @type {[string, string]} */
  const sides = [`Snapshot ${base}`, `Snapshot ${id}`];
  // Resources may run to thousands, and nothing is pinned for them.
  const cards = changes.filter(
    (change, index) => index < MOST_CARDS || change.kind !== "resources",
  );
  return h(
    "section",
    "stack",
    h("div", "between", h("div", {}, h("h2", {}, `Snapshot ${id}`), about), action),
    flagged > 0 &&
      notice(
        "bad",
        `${counted(flagged, "definition")} may hold a prompt injection`,
        canApprove
          ? "Approving trusts it in spite of that."
          : "Definitions that are hidden from clients are listed under Approvals.",
      ),
    cards.map((change) => changeCard(change, sides, { isFolded: !base && !canApprove })),
    cards.length < changes.length &&
      h("p", "muted", `And ${counted(changes.length - cards.length, "more resource")}.`),
    changes.length === 0 &&
      empty(
        "check",
        "No differences",
        base ? `It defines the same as snapshot ${base}.` : "The server defines nothing.",
      ),
  );
}

/** @param {Service} service @param {Snapshot} [shown] */
function summary(service, shown) {
  const {
    name,
    waiting_snapshot: waiting,
    last_check_at: checked,
    last_check_error: failure,
  } = service;
  /** @param {string} term @param {Child} value */
  const fact = (term, value) => h("div", {}, h("dt", "muted", term), h("dd", {}, value));
  const open =
    waiting &&
    waiting.id !== shown?.id &&
    h(
      "a",
      { class: "button", href: `#/services/${name}/${waiting.id}`, "data-key": "newest" },
      `Review snapshot ${waiting.id}`,
    );
  return [
    heading(
      [name, stateOf(service)],
      h("span", "address", addressOf(service)),
      checkNow(service),
      button("Client config", () => showClientConfig(service)),
      button("Edit", () => editService(service)),
      button("Delete", () => deleteService(service), { kind: "danger" }),
    ),
    h(
      "div",
      "stack",
      waiting &&
        notice(
          "warn",
          service.enabled
            ? "This service has drifted"
            : "This service has drifted, and is disabled",
          service.enabled
            ? "Its tools, prompts or resources differ from the approved ones."
            : service.switched_off
              ? "A person has also switched it off, so an approval will not enable it."
              : "Its clients are refused until someone approves what it offers now.",
          open,
        ),
      failure && notice("bad", "The last check failed", failure),
      h(
        "dl",
        "card facts",
        fact("Enabled", enabledSwitch(service)),
        fact("Last check", checked ? ago(checked) : "Never"),
        fact("Checks", scheduleOf(service)),
        fact(
          "Approved hash",
          h("code", {}, service.approved_snapshot?.snapshot_hash.slice(0, 12) ?? "none"),
        ),
      ),
    ),
  ];
}

/** @param {string} name @param {number} [id] @returns {View} */
export function serviceView(name, id) {
  const [path, content] = [servicePath(name), h("div")];
  /** @type {{ path: string, changes: Change[] } | undefined} */
  let known;
  const load = async () => {
    /** @type {[Service, Snapshot[]]} */
    const [service, history] = await Promise.all([
      api("GET", path),
      api("GET", `${path}/snapshots?limit=100`),
    ]);
    // Once chosen it stays, so that a newer one never takes its place under a reviewer's eyes.
    id ??= (
      service.waiting_snapshot ??
      history.find((one) => one.approved_status === "user_approved") ??
      history[0]
    )?.id;
    const snapshot = history.find((one) => one.id === id);
    if (!snapshot) return { service, history };
    const comparison = comparisonFor(service, history, snapshot);
    const wanted = `${path}/snapshots/${id}/changes${comparison.base ? `?base=${comparison.base}` : ""}`;
    const { changes } = known?.path === wanted ? known : { changes: await api("GET", wanted) };
    known = { path: wanted, changes };
    return { service, history, shown: { snapshot, comparison, changes } };
  };
  const refresh = live(content, load, ({ service, history, shown }) => [
    summary(service, shown?.snapshot),
    shown
      ? h(
          "div",
          "columns",
          timeline(name, history, shown.snapshot),
          differences(name, shown.snapshot, shown.comparison, shown.changes),
        )
      : h(
          "div",
          "columns single",
          empty(
            "refresh",
            id ? "There is no such snapshot" : "No snapshot yet",
            "One is taken at the first check that reaches the server.",
          ),
        ),
  ]);
  const back = h("a", { class: "back", href: "#/services" }, icon("back"), "Services");
  return { title: name, element: h("div", {}, back, content), refresh };
}
