// A count over time, with the names that make up most of it.

import { h, svg } from "./dom.js";

/** @import { Activity, Series } from "./types.js" */

const HEIGHT = 64;
const STEP = 6;

/** @param {number} time @param {number} span the milliseconds that the chart covers */
function clock(time, span) {
  const day = span >= 86_400_000 ? /** @type {const} */ ({ weekday: "short" }) : {};
  return new Date(time).toLocaleString(undefined, {
    ...day,
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}

/** @param {string} title @param {string} tone @param {Series} series @param {Activity} activity */
export function chart(title, tone, { total, bars, top }, { start, step_ms: step }) {
  const [most, from, span] = [Math.max(1, ...bars), Date.parse(start), step * bars.length];
  const columns = bars.map((count, index) => {
    const height = count ? Math.max(3, (count / most) * HEIGHT) : 1;
    const place = {
      x: index * STEP,
      y: HEIGHT - height,
      width: STEP - 1.5,
      height,
      rx: count && 1,
    };
    const tip = svg("title", {}, `${count} from ${clock(from + index * step, span)}`);
    return svg("rect", { ...place, class: count ? "" : "none" }, tip);
  });
  const box = { viewBox: `0 0 ${bars.length * STEP} ${HEIGHT}`, preserveAspectRatio: "none" };
  const label = `${title} over time: ${total} in all, and at most ${Math.max(...bars)} in one bar`;
  const leaders = top
    .slice(0, 3)
    .map(([name, count]) =>
      h(
        "li",
        "between",
        h("span", { title: name }, name),
        h("span", "muted", count.toLocaleString("en")),
      ),
    );
  return h(
    "section",
    `card chart ${tone}`,
    h("h2", "muted", title),
    h("strong", {}, total.toLocaleString("en")),
    svg("svg", { ...box, role: "img", "aria-label": label }, columns),
    h("div", "between axis muted", h("span", {}, clock(from, span)), h("span", {}, "now")),
    h("ol", {}, leaders),
  );
}
