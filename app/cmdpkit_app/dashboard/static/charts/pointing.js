// What the pointer is near, in words.

import { el } from "../common/dom.js";
import { number } from "../common/format.js";

const REACH_PIXELS = 30;

function nearest(series, distance) {
  let best = { series, distance: Infinity };
  series.x.forEach((x, at) => {
    const away = distance(x, series.y[at]);
    if (away < best.distance) best = { series, at, distance: away };
  });
  return best;
}

/** The nearest point that has a `text`, or the cell under the pointer. */
export function pointAt({ series }, { x, y }, [left, top]) {
  const inPixels = (px, py) => Math.hypot(x.pixel(px) - left, y.pixel(py) - top) / REACH_PIXELS;
  const inCells = (px, py) => 2 * Math.max(Math.abs(px - x.value(left)), Math.abs(py - y.value(top)));
  return series
    .filter((each) => each.text)
    .map((each) => nearest(each, each.shade ? inCells : inPixels))
    .filter(({ distance }) => distance <= 1)
    .sort((one, other) => one.distance - other.distance)[0];
}

/** A point's own text, or else each named curve's value at the pointer. */
export function describe(figure, axes, place) {
  if (figure.series.some((each) => each.text)) {
    const point = pointAt(figure, axes, place);
    return point?.series.text[point.at].map((line) => el("div", line)) ?? [];
  }
  const along = (x, y) => (y == null ? Infinity : Math.abs(axes.x.pixel(x) - place[0]));
  return figure.series
    .map((each) => nearest(each, along))
    .filter(({ series, at }) => series.name != null && at != null)
    .map(({ series, at }) =>
      el(
        "div",
        el("span.swatch", { style: { background: series.colour } }),
        `${series.name} `,
        el("strong", number(series.y[at])),
        el("span.muted", ` at ${number(series.x[at])}`),
      ),
    );
}
