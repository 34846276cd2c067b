// A trial's spend against each budget, batch by batch.

import { captioned, Chart } from "../charts/chart.js";
import { roomAround } from "../charts/axes.js";
import { colour } from "../charts/marks.js";
import { card, el, fill, firstFew } from "../common/dom.js";
import { constraint, count, when } from "../common/format.js";
import { reported, sideOf } from "../common/jobs.js";

const SHOWN_AT_FIRST = 4;
const MARKED_UP_TO = 40;

function figureOf(report, at, history) {
  const { limit } = sideOf(report);
  const values = (name) => history.map((point) => point.spend[at][name]);
  const text = history.map(
    ({
      time,
      episodes,
      spend: {
        [at]: { value, latest, bound },
      },
    }) => [
      `${when(time)}, after ${count(episodes, "episode")}`,
      `this batch ${reported(latest, report)}, so far ${reported(value, report)}, bound ${reported(bound, report)}`,
    ],
  );
  const series = (name, key, look) => ({
    name,
    x: history.map((point) => point.episodes),
    y: values(key),
    text,
    ...look,
  });
  const marker = history.length <= MARKED_UP_TO && "dot";
  // The first bounds are so wide that they would flatten all the rest.
  const scaleBy = [
    ...values("value"),
    ...values("latest"),
    ...values("bound").slice(history.length / 3),
    ...roomAround(limit),
  ];
  return {
    x: { title: "episodes played", whole: true },
    y: { title: `${report.signal} per episode`, fit: scaleBy },
    series: [
      series("each batch", "latest", { colour: colour("muted"), marker: "diamond", faint: true }),
      series("mean so far", "value", { colour: colour("accent"), line: "solid", marker }),
      series("bound", "bound", { colour: colour("series-1"), line: "dotted", marker: marker && "square" }),
    ],
    budgets: { y: [limit] },
    showLegend: true,
  };
}

export class Spend {
  #charts = new Map();
  #area = el("div.chart-and-table");
  #trial;
  node = card(
    "Spend over time",
    "Batches that move away from the mean show that the system has changed.",
    this.#area,
  );

  show(trial) {
    this.#trial = trial;
    const { constraints } = trial.certificate;
    this.node.hidden = trial.history.length === 0 || constraints.length === 0;
    if (this.node.hidden) return;
    if (this.#charts.size === 0)
      fill(
        this.#area,
        firstFew([...constraints.keys()], SHOWN_AT_FIRST, (at) => this.#add(at)),
      );
    for (const at of this.#charts.keys()) this.#paint(at);
  }

  #add(at) {
    const title = constraint(this.#trial.certificate.constraints[at]);
    this.#charts.set(at, new Chart(`${title}, by episodes played`, ".large"));
    this.#paint(at);
    return captioned(title, this.#charts.get(at));
  }

  #paint(at) {
    const { certificate, history } = this.#trial;
    this.#charts.get(at).draw(figureOf(certificate.constraints[at], at, history));
  }
}
