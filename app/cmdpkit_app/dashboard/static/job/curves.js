// A job's learning curves: one small chart for each kind of number, and one for each budget.

import { budgetLine, chartArea, draw, roomAround } from "../common/charts.js";
import { CurveFeed } from "../common/curve-feed.js";
import { byId, el, fill, firstFew } from "../common/dom.js";
import { count, number, words } from "../common/format.js";
import { budgetsOf } from "../common/jobs.js";

const SHOWN_AT_FIRST = 8;
const MOST_LINES = 8;
// The kinds of `kind:signal` that are in the signal's own units, and so belong beside its budget.
const BESIDE_BUDGET = ["value", "bound"];
const BESIDE_OBJECTIVE = ["objective", "dual_bound"];
const TITLES = {
  lambda: "λ, the price on each budget",
  psi: "ψ, the cap on deviation",
  gap: "Gap to the optimum",
};

/** The chart that a measure belongs on, and the name of its line there. */
function placeOf(measure, objective) {
  const [, kind, signal] = measure.match(/^([^:]*)(?::(.*))?$/s);
  const name = kind.replaceAll("_", " ");
  if (BESIDE_OBJECTIVE.includes(measure)) return { rank: 0, title: `${objective} (objective)`, name };
  if (BESIDE_BUDGET.includes(kind)) return { rank: 1, title: signal, name, signal };
  return { rank: 2, title: TITLES[kind] ?? words(kind), name: signal ?? objective };
}

/** Each chart is a list of lines. The objective's comes first, and then the budgets'. */
function chartsFor(measures, objective) {
  const lines = measures.map((measure) => ({ measure, ...placeOf(measure, objective) }));
  lines.sort((one, other) => one.rank - other.rank);
  return [...Map.groupBy(lines, ({ rank, title }) => `${rank} ${title}`).values()];
}

function layoutFor(lines, limits) {
  const type = byId("log-scale").checked ? "log" : "linear";
  return {
    xaxis: { title: "iteration", type, ...(type === "log" && { dtick: 1 }) },
    yaxis: { autorangeoptions: { include: limits.flatMap(roomAround) } },
    uirevision: type,
    shapes: limits.map((limit) => budgetLine("y", limit)),
    showlegend: lines.length > 1 || lines[0].measure.includes(":"),
    hovermode: "x unified",
  };
}

export class Curves {
  #feed = new CurveFeed();
  #keys;
  #painters = [];

  constructor() {
    byId("log-scale").addEventListener("change", () => this.#repaint());
  }

  #repaint() {
    for (const paint of this.#painters) paint();
  }

  async refresh({ job, problem }) {
    if (job.state === "queued" || !(await this.#feed.refresh(job))) return;
    const { points, total, measures } = this.#feed;
    // One point makes no curve.
    if (total < 2) return;
    byId("curves").hidden = false;
    byId("points").textContent =
      points.length < total
        ? `${number(points.length)} of ${count(total, "point")}, evenly spaced.`
        : `${count(total, "point")}.`;
    if (String(measures) === this.#keys) return this.#repaint();
    this.#keys = String(measures);
    this.#painters = [];
    const charts = chartsFor(measures, problem?.maximize ?? problem?.minimize ?? job.objective?.signal ?? "");
    fill(
      byId("charts"),
      firstFew(charts, SHOWN_AT_FIRST, (chart) => this.#figure(chart, budgetsOf(job, problem))),
    );
  }

  #figure(lines, budgets) {
    const { title, signal } = lines[0];
    const area = chartArea(`${title}, by iteration`);
    const limits = budgets
      .filter((each) => each.signal === signal)
      .flatMap((each) => [each.at_least, each.at_most])
      .filter((limit) => limit != null);
    const trace = ({ measure, name }, at) => this.#feed.trace(measure, name, at);
    const paint = () => draw(area, lines.slice(0, MOST_LINES).map(trace), layoutFor(lines, limits));
    this.#painters.push(paint);
    paint();
    const cut = lines.length > MOST_LINES && ` (the first ${MOST_LINES} of ${lines.length})`;
    return el("figure", el("figcaption", el("h3", title, cut)), area);
  }
}
