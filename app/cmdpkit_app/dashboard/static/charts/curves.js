// Learning curves: one small chart for each kind of number, and one for each budget.

import { card, el, fill, firstFew, withControls } from "../common/dom.js";
import { count, words } from "../common/format.js";
import { captioned, Chart } from "./chart.js";
import { CurveFeed } from "./curve-feed.js";

const SHOWN_AT_FIRST = 8;
const MOST_LINES = 8;
// The kinds of `kind:signal` that are in the signal's own units, and so belong beside its budget.
const BESIDE_BUDGET = ["value", "bound", "observed"];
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
  const isObjective = BESIDE_OBJECTIVE.includes(measure) || measure === `observed:${objective}`;
  if (isObjective) return { rank: 0, title: `${objective} (objective)`, name };
  if (BESIDE_BUDGET.includes(kind)) return { rank: 1, title: signal, name, signal };
  return { rank: 2, title: TITLES[kind] ?? words(kind), name: signal ?? objective };
}

/** Each chart is a list of lines. The objective's comes first, and then the budgets'. */
function chartsFor(measures, objective) {
  const lines = measures.map((measure) => ({ measure, ...placeOf(measure, objective) }));
  lines.sort((one, other) => one.rank - other.rank);
  return [...Map.groupBy(lines, ({ rank, title }) => `${rank} ${title}`).values()];
}

export class Curves {
  #feed;
  #unit;
  #keys;
  #painters = [];
  #logScale = el("input", { type: "checkbox", onchange: () => this.#repaint() });
  #points = el("span");
  #charts = el("div.curves");

  /** `path` is that of a job or a learner, and `unit` is what its iterations count. */
  constructor(path, about, unit = "iteration") {
    [this.#feed, this.#unit] = [new CurveFeed(path), unit];
    const logScale = el("label.row.small", this.#logScale, `${words(unit)}s on a log scale`);
    this.node = withControls(card("Learning curves", [about, " ", this.#points], this.#charts), logScale);
    this.node.hidden = true;
  }

  #repaint() {
    for (const paint of this.#painters) paint();
  }

  async refresh({ attempt, objective, budgets }) {
    if (!(await this.#feed.refresh(attempt))) return;
    const { points, total, measures } = this.#feed;
    // One point makes no curve.
    if (total < 2) return;
    this.node.hidden = false;
    const thinned = points.length < total ? ", thinned to the highs and lows" : "";
    this.#points.textContent = `${count(total, "point")}${thinned}. Drag across a chart to zoom.`;
    if (String(measures.toSorted()) === this.#keys) return this.#repaint();
    this.#keys = String(measures.toSorted());
    this.#painters = [];
    fill(
      this.#charts,
      firstFew(chartsFor(measures, objective), SHOWN_AT_FIRST, (lines) => this.#figure(lines, budgets)),
    );
  }

  #figure(lines, budgets) {
    const { title, signal } = lines[0];
    const chart = new Chart(`${title}, by ${this.#unit}`);
    const limits = budgets
      .filter((each) => each.signal === signal)
      .flatMap((each) => [each.at_least, each.at_most])
      .filter((limit) => typeof limit === "number");
    const paint = () =>
      chart.draw({
        x: { title: this.#unit, log: this.#logScale.checked, whole: true },
        series: lines
          .slice(0, MOST_LINES)
          .map(({ measure, name }, at) => this.#feed.series(measure, name, at)),
        budgets: { y: limits },
        showLegend: lines.length > 1 || lines[0].measure.includes(":"),
      });
    this.#painters.push(paint);
    paint();
    const cut = lines.length > MOST_LINES && ` (the first ${MOST_LINES} of ${lines.length})`;
    return captioned([title, cut], chart);
  }
}
