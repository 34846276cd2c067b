// The few numbers that a decision turns on, each with what kind of number it is.

import { el } from "../common/dom.js";
import { count, interval, number, percent, signed } from "../common/format.js";

const BASES = {
  large_sample: "Large-sample bound on the log",
  finite_sample: "Finite-sample bound on the log",
  importance: "Episodes weighted by their propensities",
};

export const figure = (title, value, about) =>
  el("div.card", el("dt", title), el("dd.figure", value), el("dd.hint", about));

function objectiveFigure({ objective, certificate }, problem) {
  const about = [
    objective.value != null && (certificate.basis === "model" ? "Exact, on the model" : "Estimate"),
    objective.interval && ` (${interval(objective.interval)})`,
    objective.true_value != null && el("div", `${number(objective.true_value)} on the model`),
  ];
  const aim = problem ? (problem.maximize ? ", maximised" : ", minimised") : "";
  return figure(`Objective: ${objective.signal}${aim}`, number(objective.value), about);
}

function behaviourFigure({ behaviour, objective }) {
  const { logged, policy } = behaviour.signals.find((each) => each.signal === objective.signal) ?? {};
  const finding = { better: "Better", worse: "Worse", unclear: "Unclear" }[behaviour.objective];
  const about =
    logged != null && policy != null && `${signed(policy - logged)} on the logged ${number(logged)}`;
  return figure("Against the logged behaviour", finding, about);
}

function gapFigure({ plan, online, outcome }) {
  const best = plan?.dual_bound ?? online?.optimum;
  const gap = (plan ?? online)?.gap;
  if (gap == null) return null;
  const about = `No policy within the budgets beats ${number(best)}`;
  return figure("Gap to the best possible", outcome === "optimal" ? "None" : number(gap), about);
}

function sizeFigure({ online, certificate }, problem, dataset) {
  const { states, actions, features = {} } = (certificate.basis === "model" ? problem : dataset) ?? {};
  if (states == null) return null;
  const situations = states ? count(states, "state") : count(Object.keys(features).length, "feature");
  const space = `${situations}, ${count(actions, "action")}`;
  if (online)
    return figure(
      "Learned from",
      count(online.episodes, "episode"),
      `About ${number(online.unsafe_episodes)} used an unsafe policy`,
    );
  if (!dataset) return figure("Model", count(problem.transitions, "row"), space);
  return figure("Log", count(dataset.rows, "row"), [
    dataset.episodes > 0 && `${count(dataset.episodes, "episode")}, `,
    space,
  ]);
}

export function figures({ job: { result, policy_rows }, problem, dataset }) {
  if (policy_rows == null) return null;
  const { basis, confidence } = result.certificate;
  return el(
    "dl.figures",
    objectiveFigure(result, problem),
    result.behaviour && behaviourFigure(result),
    gapFigure(result),
    basis !== "model" && figure("Tested at confidence", percent(confidence), BASES[basis]),
    sizeFigure(result, problem, dataset),
  );
}
