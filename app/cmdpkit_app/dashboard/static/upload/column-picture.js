// A small picture of one column's values: a histogram, or a bar for each of its commonest labels.

import { el, svg } from "../common/dom.js";
import { number, percent } from "../common/format.js";

const [WIDTH, HEIGHT] = [128, 26];
const LEAST_BARS = 8;
const NAMED_LABELS = 4;

function bars(counts, titles) {
  const [tallest, width] = [Math.max(...counts), WIDTH / Math.max(counts.length, LEAST_BARS)];
  const bar = (count, at) => {
    const height = count && Math.max(1, (HEIGHT * count) / tallest);
    return svg(
      "rect",
      { x: at * width, y: HEIGHT - height, width: width - 1, height },
      svg("title", `${titles[at]}: ${number(count)}`),
    );
  };
  return svg("svg.bars", { width: WIDTH, height: HEIGHT, "aria-hidden": "true" }, counts.map(bar));
}

function ofNumbers({ edges, counts }) {
  // Whole numbers have a bin each, which reaches half a unit to either side.
  const inset =
    edges.every((edge, at) => edge === edges[0] + at) && (counts.length === 1 || edges[0] % 1) ? 0.5 : 0;
  const span = (from, to) => [...new Set([from + inset, to - inset].map((end) => number(end)))].join(" to ");
  return [
    bars(
      counts,
      counts.map((_, at) => span(edges[at], edges[at + 1])),
    ),
    span(edges[0], edges.at(-1)),
  ];
}

function ofLabels(commonest) {
  const entries = Object.entries(commonest).sort(([, one], [, other]) => other - one);
  const labels = entries.map(([label]) => label);
  const text = labels.slice(0, NAMED_LABELS).join(", ") + (labels.length > NAMED_LABELS ? ", …" : "");
  return [
    bars(
      entries.map(([, count]) => count),
      labels,
    ),
    text,
  ];
}

export function columnPicture({ histogram, commonest, missing }) {
  const [picture, text] = histogram
    ? ofNumbers(histogram)
    : commonest
      ? ofLabels(commonest)
      : [null, "Empty"];
  return el("div.values", picture, el("span.hint", missing > 0 && `${percent(missing)} missing · `, text));
}
