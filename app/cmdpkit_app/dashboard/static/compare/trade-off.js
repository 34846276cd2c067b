// Each job's objective against one budgeted signal, with a whisker out to its bound.

import { budgetLine, draw, seriesColour } from "../shared/charts.js";
import { finding, sideOf } from "../shared/jobs.js";

const SYMBOLS = { certified: "circle", not_certified: "circle-open", violated: "x" };

const reportsOn = (job, signal) =>
  job.result.certificate.constraints.filter((each) => each.signal === signal);

function trace({ job, name, series }, signal) {
  const reports = reportsOn(job, signal);
  const value = reports[0].value;
  const reach = (sign) => Math.max(0, ...reports.map(({ bound }) => sign * ((bound ?? value) - value)));
  const color = seriesColour(series);
  return {
    x: [value],
    y: [job.objective.value],
    name: `${name}: ${finding(job).label.toLowerCase()}`,
    mode: "markers",
    marker: { color, size: 12, symbol: SYMBOLS[job.verdict], line: { color, width: 2 } },
    error_x: { array: [reach(1)], arrayminus: [reach(-1)], color, thickness: 2 },
  };
}

export function drawTradeOff(area, entries, signal) {
  const budgeted = entries.filter(({ job }) => reportsOn(job, signal).length > 0);
  const limits = new Set(
    budgeted.flatMap(({ job }) => reportsOn(job, signal)).map((report) => sideOf(report).limit),
  );
  const objectives = new Set(budgeted.map(({ job }) => job.objective.signal));
  return draw(
    area,
    budgeted.map((entry) => trace(entry, signal)),
    {
      xaxis: { title: `${signal}, with a whisker to any bound` },
      yaxis: { title: [...objectives].join(", ") },
      shapes: [...limits].map((limit) => budgetLine("x", limit)),
      showlegend: true,
      uirevision: signal,
    },
  );
}
