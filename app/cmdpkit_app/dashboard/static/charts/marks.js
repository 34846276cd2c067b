// What a chart draws of its data: lines, points, cells, budgets and the legend.

import { svg } from "../common/dom.js";
import { textWidth } from "./axes.js";

const COLOURS = 8;
const LEGEND_LINE = 17;
const LONGEST_NAME = 40;

// Each starts from its centre. Shapes and dashes keep series apart without colour.
const SHAPES = {
  dot: "m-4 0a4 4 0 1 0 8 0 4 4 0 1 0-8 0",
  square: "m-3.5-3.5h7v7h-7z",
  diamond: "m0-5 5 5-5 5-5-5z",
  triangle: "m0-4.5 4.5 8h-9z",
  ring: "m-5 0a5 5 0 1 0 10 0 5 5 0 1 0-10 0",
  cross: "m-4.5-4.5 9 9m0-9-9 9",
  bar: "m0-6v12",
  right: "m5 0-9 5v-10z",
  left: "m-5 0 9 5v-10z",
};
const OUTLINED = ["ring", "cross", "bar"];
const DASHES = { solid: null, dotted: "2 4", dashed: "8 3 2 3" };

export const colour = (name) => `var(--${name})`;
export const seriesColour = (index) => colour(`series-${index % COLOURS}`);

/** The look of the n-th of several curves. */
export const curveLook = (index, marked) => ({
  colour: seriesColour(index),
  line: Object.keys(DASHES)[Math.floor(index / 4) % 3],
  marker: marked && Object.keys(SHAPES)[index % 4],
});

export const shortText = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function trace({ colour, line, marker, faint }, points) {
  const point = (at) =>
    svg(`path.point.${OUTLINED.includes(marker) ? "outlined" : "solid"}`, { d: `M${at}${SHAPES[marker]}` });
  return svg(
    "g",
    { style: { color: colour, opacity: faint ? 0.45 : 1 } },
    line &&
      points.length > 1 &&
      svg("path.line", { d: `M${points.join("L")}`, "stroke-dasharray": DASHES[line] }),
    marker && points.map(point),
  );
}

/** A cell is one unit wide and high, and its `shade` runs from 0 to 1. */
function cells(series, x, y) {
  const [width, height] = [x.pixel(1) - x.pixel(0), y.pixel(0) - y.pixel(1)];
  const gap = width > 6 ? 1 : 0;
  return series.shade.map((shade, at) =>
    svg("rect.cell", {
      x: x.pixel(series.x[at] - 0.5),
      y: y.pixel(series.y[at] + 0.5),
      width: width - gap,
      height: Math.max(height - 1, 1),
      "fill-opacity": 0.06 + 0.94 * shade,
    }),
  );
}

export function drawSeries(series, x, y) {
  if (series.shade) return cells(series, x, y);
  const points = series.x.map((value, at) => [x.pixel(value), y.pixel(series.y[at])]);
  return trace(
    series,
    points.filter((point) => point.every(Number.isFinite)),
  );
}

/** A dashed line across the chart. Curves end on their budget, so its name stands at their start. */
export function drawBudget(axis, limit, x, y) {
  const [left, top] = axis === "x" ? [x.pixel(limit), y.end] : [x.start, y.pixel(limit)];
  return svg(
    "g.budget-line",
    svg("path", { d: `M${left} ${top}${axis === "x" ? `V${y.start}` : `H${x.end}`}` }),
    svg("text", { x: left + 4, y: axis === "x" ? y.start - 6 : top + 13 }, "budget"),
  );
}

/** Its height, and its entries, which wrap at `width`. */
export function legend(series, width) {
  let [left, top] = [0, 9];
  const entries = series.map((each) => {
    const text = shortText(each.name, LONGEST_NAME);
    const needed = 36 + textWidth(text);
    if (left > 0 && left + needed > width + 12) [left, top] = [0, top + LEGEND_LINE];
    const entry = [
      trace({ ...each, marker: false }, [
        [left, top],
        [left + 18, top],
      ]),
      trace(each, [[left + 9, top]]),
      svg("text.legend", { x: left + 23, y: top + 4 }, text),
    ];
    left += needed;
    return entry;
  });
  return { entries, height: series.length ? top + 9 : 0 };
}
