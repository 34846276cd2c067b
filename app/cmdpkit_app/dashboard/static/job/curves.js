// A job's learning curves: one small chart for each kind of number, and one for each budget.

import { budgetLine, chartArea, draw } from "../shared/charts.js";
import { CurveFeed } from "../shared/curve-feed.js";
import { byId, el, fill, firstFew } from "../shared/dom.js";
import { count, number, words } from "../shared/format.js";
import { budgetsOf } from "../shared/jobs.js";

const SHOWN_AT_FIRST = 6;
const MOST_LINES = 8;
// The kinds of `kind:signal` that are in the signal's own units, and so belong beside its budget.
const BESIDE_BUDGET = ["value", "bound"];
const TITLES = { lambda: "λ, the price on each budget", psi: "ψ, the cap on deviation" };

/** Each chart is { title, signal, lines: [[measure, name]] }, the objective's first and then the budgets'. */
function chartsFor(measures, objective) {
  const charts = new Map();
  for (const measure of measures) {
    const [, kind, signal] = measure.match(/^([^:]*)(?::(.*))?$/s);
    const budgeted = signal != null && BESIDE_BUDGET.includes(kind);
    const key = budgeted ? `:${signal}` : kind;
    if (!charts.has(key)) {
      const title = budgeted ? signal : kind === "objective" ? `${objective ?? "Value"} (objective)` : (TITLES[kind] ?? words(kind));
      charts.set(key, { title, signal: budgeted && signal, rank: kind === "objective" ? 0 : budgeted ? 1 : 2, lines: [] });
    }
    charts.get(key).lines.push([measure, budgeted ? kind : (signal ?? kind)]);
  }
  return [...charts.values()].sort((one, other) => one.rank - other.rank);
}

export class Curves {
  #feed = new CurveFeed();
  #keys;
  #painters = [];

  async refresh({ job, problem }) {
    if (job.state === "queued" || !(await this.#feed.refresh(job))) return;
    const { points, total, measures } = this.#feed;
    byId("curves").hidden = false;
    byId("points").textContent =
      points.length < total ? `${number(points.length)} of ${count(total, "point")}, evenly spaced.` : `${count(total, "point")}.`;
    if (String(measures) === this.#keys) return Promise.all(this.#painters.map((paint) => paint()));
    this.#keys = String(measures);
    this.#painters = [];
    const charts = chartsFor(measures, problem?.maximize ?? problem?.minimize ?? job.objective?.signal);
    fill(byId("charts"), firstFew(charts, SHOWN_AT_FIRST, (chart) => this.#figure(chart, budgetsOf(job, problem))));
  }

  #figure({ title, signal, lines }, budgets) {
    const area = chartArea(`${title}, by iteration`);
    const limits = budgets.filter((each) => each.signal === signal).flatMap((each) => [each.at_least, each.at_most]);
    const paint = () =>
      draw(area, lines.slice(0, MOST_LINES).map(([measure, name], at) => this.#feed.trace(measure, name, at)), {
        xaxis: { title: { text: "iteration", standoff: 6 } },
        shapes: limits.filter((limit) => limit != null).map((limit) => budgetLine("y", limit)),
        showlegend: lines.some(([measure]) => measure.includes(":")),
        hovermode: "x unified",
      });
    this.#painters.push(paint);
    paint();
    const cut = lines.length > MOST_LINES && ` (the first ${MOST_LINES} of ${lines.length})`;
    return el("figure", el("figcaption", el("h3", title, cut)), area);
  }
}
