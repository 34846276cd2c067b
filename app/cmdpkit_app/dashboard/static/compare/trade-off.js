// Each job's objective against one budgeted signal, with a whisker out to its bound.

import { roomAround } from "../charts/axes.js";
import { seriesColour } from "../charts/marks.js";
import { number } from "../common/format.js";
import { finding, reported, sideOf } from "../common/jobs.js";

const MARKERS = { certified: "dot", not_certified: "ring", violated: "cross" };

const reportsOn = (job, signal) =>
  job.result.certificate.constraints.filter((each) => each.signal === signal);

/** With no bound, the whisker is an arrow past the budget. A bare point would look the safest of all. */
function whisker(report, y, colour) {
  const { value, bound } = report;
  const { limit, sign } = sideOf(report);
  const end = bound ?? sign * Math.max(...[limit, value].flatMap(roomAround).map((each) => sign * each));
  return [
    { x: [value, end], y: [y, y], colour, line: bound == null ? "dotted" : "solid" },
    { x: [end], y: [y], colour, marker: bound != null ? "bar" : sign > 0 ? "right" : "left" },
  ];
}

function seriesOf({ job, name, index }, signal) {
  const reports = reportsOn(job, signal).filter((report) => report.value != null);
  if (reports.length === 0) return [];
  const [colour, [first], { objective }] = [seriesColour(index), reports, job];
  const point = {
    x: [first.value],
    y: [objective.value],
    name: `${name}: ${finding(job).label.toLowerCase()}`,
    text: [
      [name, `${signal} ${reported(first.value, first)}`, `${objective.signal} ${number(objective.value)}`],
    ],
    colour,
    marker: MARKERS[job.verdict],
  };
  const estimated = job.result.certificate.basis === "model" ? [] : reports;
  return [point, ...estimated.flatMap((report) => whisker(report, objective.value, colour))];
}

export function tradeOff(entries, signal) {
  const budgeted = entries.filter(({ job }) => reportsOn(job, signal).length > 0);
  const limits = budgeted.flatMap(({ job }) => reportsOn(job, signal)).map((report) => sideOf(report).limit);
  return {
    x: { title: signal },
    y: { title: [...new Set(budgeted.map(({ job }) => job.objective.signal))].join(", ") },
    series: budgeted.flatMap((entry) => seriesOf(entry, signal)),
    budgets: { x: [...new Set(limits)] },
    showLegend: true,
  };
}
