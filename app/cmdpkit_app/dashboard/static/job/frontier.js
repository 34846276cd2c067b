// The best objective as one budget varies, and a policy for each point.

import { Chart } from "../charts/chart.js";
import { colour } from "../charts/marks.js";
import { card, el, table } from "../common/dom.js";
import { exact, interval, looseLimit, number, percent } from "../common/format.js";
import { actionButton, onSubmit, whileBusy } from "../common/forms.js";
import { budgetsOf, runLike, sideOf } from "../common/jobs.js";
import { numberIn, numberInput } from "../common/numbers.js";

const CORNER_DIGITS = 6;

/** The constraints with one side of one signal set to `budget`, and all else as it was. */
function withBudget(constraints, { signal, side }, budget) {
  const others = constraints
    .map((each) => (each.signal === signal ? { ...each, [side]: undefined } : each))
    .filter((each) => (each.at_most ?? each.at_least) != null);
  return [{ signal, [side]: budget }, ...others];
}

function otherBudgetForm(plan) {
  const input = numberInput("Any other budget");
  const controls = el("div.row", el("label.row", "Any other budget", input), el("button", "Get its policy"));
  const form = el("form", { novalidate: true }, el("div.field", { "data-field": "" }, controls));
  onSubmit(form, () => plan(numberIn(input)));
  return form;
}

/** Choosing a point plans for exactly the budget that is shown. */
function onModel({ job, problem }, budgets) {
  const { frontier, objective } = job.result;
  const plan = (budget) =>
    runLike(job, "plan", { constraints: withBudget(budgetsOf(job, problem), frontier, budget) });
  return {
    choose: (at) => plan(budgets[at]),
    about: [
      "What each budget buys. Click a corner for its policy. ",
      frontier.gap > 0 && `Between corners, the best may beat the line by up to ${number(frontier.gap)}. `,
      frontier.is_bound
        ? "The line is a bound: a policy that you can download may fall short of it. The notes say why."
        : frontier.gap === 0 && "The line is exact.",
    ],
    columns: [
      {
        title: `Best ${objective.signal}`,
        number: true,
        cell: (corner) => number(corner.objective, CORNER_DIGITS),
      },
    ],
    line: { line: "solid", marker: "dot" },
    behind: [],
    form: otherBudgetForm(plan),
  };
}

/** Each corner is a policy that the job has stored. */
function onLog({ job }, showPolicy) {
  const { frontier, objective, certificate } = job.result;
  const look = { colour: colour("accent"), faint: true, line: "solid" };
  const whiskers = ({ value, bound, objective, interval: ends }) => [
    { x: [value, bound], y: [objective, objective], ...look },
    ...(ends ? [{ x: [bound, bound], y: ends, ...look }] : []),
  ];
  const estimates = {
    name: `estimated ${frontier.signal}`,
    x: frontier.corners.map((corner) => corner.value),
    y: frontier.corners.map((corner) => corner.objective),
    colour: colour("muted"),
    marker: "diamond",
  };
  const own = certificate.constraints.find(
    (each) => each.signal === frontier.signal && each[frontier.side] != null,
  );
  const returned = {
    name: "the job's own policy",
    x: [own?.bound],
    y: [objective.value],
    colour: colour("ink"),
    marker: "ring",
  };
  const objectiveCell = (corner) => [
    number(corner.objective),
    corner.interval && el("div.hint", interval(corner.interval)),
  ];
  return {
    choose: (at) => showPolicy(`corner-${at}`),
    about:
      `Each dot is a policy, drawn at its bound on ${frontier.signal}. The bounds hold together with ` +
      `${percent(certificate.confidence)} confidence, so you may pick any one. Upright lines are intervals for ${objective.signal}.`,
    columns: [
      { title: "Estimate", number: true, cell: (corner) => number(corner.value) },
      { title: objective.signal, number: true, cell: objectiveCell },
    ],
    line: { name: "bound", marker: "dot" },
    behind: [...frontier.corners.flatMap(whiskers), estimates, ...(own?.bound == null ? [] : [returned])],
  };
}

export function frontierCard(view, showPolicy) {
  const { job } = view;
  const { frontier, objective, certificate } = job.result;
  if (!frontier?.corners.length) return null;
  const { signal, side, corners } = frontier;
  const title = `${signal} ${side.replace("_", " ")}`;
  const budgets = corners.map(({ budget }) =>
    looseLimit(budget, side, job.dataset_id ? undefined : CORNER_DIGITS),
  );
  const { choose, about, columns, line, behind, form } = job.dataset_id
    ? onLog(view, showPolicy)
    : onModel(view, budgets);
  const button = ({ at }) =>
    actionButton(".small", "Policy", () => choose(at), {
      "aria-label": `Policy for a budget of ${exact(budgets[at])}`,
    });
  // Corners that round to one budget would plan the same policy, so the loosest stands for them.
  const isRepeated = (at) => !job.dataset_id && budgets[at] === budgets[side === "at_most" ? at + 1 : at - 1];
  const listing = table(
    [
      { title, cell: ({ at }) => exact(budgets[at]) },
      ...columns,
      { title: el("span.for-readers", "Policy"), number: true, cell: button },
    ],
    corners.map((corner, at) => ({ ...corner, at })).filter(({ at }) => !isRepeated(at)),
  );

  const own = certificate.constraints.filter((each) => each.signal === signal && each[side] != null);
  const chart = new Chart("The best objective at each budget, as in the table", ".large");
  const points = {
    x: corners.map((corner) => corner.budget),
    y: corners.map((corner) => corner.objective),
    text: corners.map((corner, at) => [
      `${title} ${exact(budgets[at])}`,
      `${objective.signal} ${number(corner.objective)}`,
      "Click for its policy",
    ]),
    colour: colour("accent"),
    ...line,
  };
  chart.draw({
    x: { title },
    y: { title: objective.signal },
    series: [...behind, points],
    budgets: { x: own.map((report) => sideOf(report).limit) },
    showLegend: true,
    onPick: (at) => whileBusy(chart.node, () => choose(at)),
  });
  return card(
    "Frontier",
    [about, job.policy_rows != null && " The verdict is about the dashed budget."],
    el("div.chart-and-table", chart.node, el("div.stack", listing, form)),
  );
}

/** What loosening a budget would buy, and the way to see all of that. */
export function frontierOffer({ job, problem, dataset }, report) {
  const { signal, shadow_price } = report;
  const side = sideOf(report).sign > 0 ? "at_most" : "at_least";
  const hasInputs = problem && (job.dataset_id ? dataset : true);
  const trace = () => runLike(job, "frontier", { signal, side });
  const price = shadow_price
    ? `Loosening it improves ${job.result.objective.signal} by ${number(shadow_price)} a unit, at first.`
    : shadow_price === 0 && "Loosening it would gain nothing.";
  const canTrace = hasInputs && job.result.frontier?.signal !== signal;
  return el(
    "div.spread",
    el("p.hint", price),
    canTrace && actionButton(".small", "Trace the frontier", trace),
  );
}
