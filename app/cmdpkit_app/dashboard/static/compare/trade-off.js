// Each job's objective against one budgeted signal, with a whisker out to its bound.

import { budgetLine, draw, roomAround, seriesColour } from "../common/charts.js";
import { finding, sideOf } from "../common/jobs.js";

const SYMBOLS = { certified: "circle", not_certified: "circle-open", violated: "x" };

const reportsOn = (job, signal) =>
  job.result.certificate.constraints.filter((each) => each.signal === signal);

/** With no bound, the whisker is an arrow past the budget. A bare point would look the safest of all. */
function whisker(report, y, color) {
  const { value, bound } = report;
  const { limit, sign } = sideOf(report);
  const end = bound ?? sign * Math.max(...[limit, value].flatMap(roomAround).map((each) => sign * each));
  const symbol = bound != null ? "line-ns-open" : `triangle-${sign > 0 ? "right" : "left"}`;
  return {
    x: [value, end],
    y: [y, y],
    mode: "lines+markers",
    line: { color, width: 2, dash: bound == null ? "dot" : "solid" },
    marker: { color, symbol, size: [0, 10], opacity: 1, line: { width: bound == null ? 0 : 2 } },
    showlegend: false,
    hoverinfo: "skip",
  };
}

function traces({ job, name, series }, signal) {
  const reports = reportsOn(job, signal).filter((report) => report.value != null);
  const color = seriesColour(series);
  const point = {
    x: [reports[0]?.value],
    y: [job.objective.value],
    name: `${name}: ${finding(job).label.toLowerCase()}`,
    mode: "markers",
    marker: { color, size: 12, symbol: SYMBOLS[job.verdict], line: { color, width: 2 } },
  };
  const estimated = job.result.certificate.basis === "model" ? [] : reports;
  return [point, ...estimated.map((report) => whisker(report, job.objective.value, color))].map((trace) => ({
    ...trace,
    legendgroup: job.id,
  }));
}

export function drawTradeOff(area, entries, signal) {
  const budgeted = entries.filter(({ job }) => reportsOn(job, signal).length > 0);
  const limits = [
    ...new Set(budgeted.flatMap(({ job }) => reportsOn(job, signal)).map((report) => sideOf(report).limit)),
  ];
  const objectives = new Set(budgeted.map(({ job }) => job.objective.signal));
  return draw(
    area,
    budgeted.flatMap((entry) => traces(entry, signal)),
    {
      xaxis: { title: signal, autorangeoptions: { include: limits.flatMap(roomAround) } },
      yaxis: { title: [...objectives].join(", ") },
      shapes: limits.map((limit) => budgetLine("x", limit)),
      showlegend: true,
      uirevision: signal,
    },
  );
}
