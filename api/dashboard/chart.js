// A pool's level over time, against its refill marks. Positions are percentages, so the chart fits any width.

import { h } from "./dom.js";
import { clock, compact, number, poolKey, poolName, SPAN_NAMES } from "./format.js";

/** Return the smallest round number that is at least `value`, and whose half is round too. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 10)));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value);
}

/** Draw a pool's chart. `cursor` is the pointer's position as a fraction of the width, or null. */
export function chart(pool, overview, cursor) {
  const { at: now, span_seconds: span } = overview;
  const start = now - span;
  const points = [...pool.history, { at: now, available: pool.available, lowest: pool.available }];
  const highest = Math.max(...points.map((point) => point.available));
  const top = ceiling(1.08 * Math.max(highest, pool.refill?.target ?? 0));
  const x = (at) => Math.min(Math.max((100 * (at - start)) / span, 0), 100).toFixed(2);
  const y = (level) => (100 - (100 * level) / top).toFixed(2);

  const steps = points.map((point) => `H${x(point.at)}V${y(point.lowest)}V${y(point.available)}`).join("");
  const line = `M${x(points[0].at)} ${y(points[0].available)}${steps}`;
  const marks = pool.refill ? ["target", "low"] : [];
  const day = span >= 86400;
  const lowest = Math.min(...points.map((point) => point.lowest));
  const summary = `between ${number(lowest)} and ${number(highest)} in the last ${SPAN_NAMES[overview.span]}`;

  let readout = null;
  if (cursor !== null) {
    const at = start + cursor * span;
    const point = points.findLast((point) => point.at <= at);
    const text = `${clock(at, { day, seconds: !day })} · ${point ? number(point.available) : "no record"}`;
    readout = h(`div.cursor.${cursor > 0.5 ? "flipped" : ""}`, { style: `left: ${100 * cursor}%` }, h("span", text));
  }

  return h(
    "div.chart",
    h(
      "div.levels",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((level) => h("span", { style: `top: ${y(level)}%` }, compact(level))),
    ),
    h(
      "div.plot",
      { role: "img", tabindex: 0, "aria-label": `${poolName(pool)}: ${summary}`, "data-plot": poolKey(pool) },
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        h("path.area", { d: `${line}V100H${x(points[0].at)}Z` }),
        marks.map((mark) => h(`path.mark.${mark}`, { d: `M0 ${y(pool.refill[mark])}H100` })),
        h("path.line", { d: line }),
      ),
      h("span.now", { style: `top: ${y(pool.available)}%` }),
      readout,
    ),
    h(
      "div.times",
      { "aria-hidden": "true" },
      [clock(start, { day }), clock(start + span / 2, { day }), "now"].map((time) => h("span", time)),
    ),
  );
}
