// The best objective as one budget varies. Choosing a point plans for that budget.

import { budgetLine, chartArea, colour, draw } from "../common/charts.js";
import { card, el, table } from "../common/dom.js";
import { number } from "../common/format.js";
import { actionButton, numberIn, numberInput, onSubmit, whileBusy } from "../common/forms.js";
import { budgetsOf, runJob } from "../common/jobs.js";

/** The constraints with one side of one signal set to `budget`, and all else as it was. */
function withBudget(constraints, { signal, side }, budget) {
  const others = constraints
    .map((each) => (each.signal === signal ? { ...each, [side]: undefined } : each))
    .filter((each) => (each.at_most ?? each.at_least) != null);
  return [{ signal, [side]: budget }, ...others];
}

async function drawFrontier(area, corners, titles, own, choose) {
  const trace = {
    x: corners.map((corner) => corner.budget),
    y: corners.map((corner) => corner.objective),
    mode: "lines+markers",
    line: { color: colour("accent"), width: 2 },
    marker: { size: corners.length > 40 ? 6 : 10 },
    hovertemplate: "budget %{x:.4~g}, best %{y:.4~g}<br>Click for its policy<extra></extra>",
  };
  await draw(area, [trace], {
    xaxis: { title: titles[0] },
    yaxis: { title: titles[1] },
    hovermode: "closest",
    shapes: own.map((limit) => budgetLine("x", limit)),
  });
  area.on("plotly_click", ({ points }) =>
    whileBusy(area, () => choose(corners[points[0].pointIndex].budget)),
  );
}

export function frontierCard({ job, problem }) {
  const { frontier, objective } = job.result;
  if (!frontier?.corners.length) return null;
  const titles = [`${frontier.signal} ${frontier.side.replace("_", " ")}`, `Best ${objective.signal}`];
  const choose = (budget) => {
    const constraints = withBudget(budgetsOf(job, problem), frontier, budget);
    return runJob({ algorithm: "plan", problem_id: job.problem_id, options: { constraints } });
  };
  const button = ({ budget }) =>
    actionButton(".small", "Policy", () => choose(budget), {
      "aria-label": `Policy for a budget of ${number(budget)}`,
    });
  const columns = [
    { title: titles[0], cell: (corner) => number(corner.budget, 6) },
    { title: titles[1], number: true, cell: (corner) => number(corner.objective, 6) },
    { title: el("span.for-readers", "Policy"), number: true, cell: button },
  ];

  const input = numberInput("Any other budget");
  const controls = el("div.row", el("label.row", "Any other budget", input), el("button", "Get its policy"));
  const form = el("form.other-budget", { novalidate: true }, el("div.field", { "data-field": "" }, controls));
  onSubmit(form, () => choose(numberIn(input)));

  const own = budgetsOf(job, problem).flatMap((each) =>
    each.signal === frontier.signal ? (each[frontier.side] ?? []) : [],
  );
  const area = chartArea("The best objective at each budget, as in the table", ".large");
  drawFrontier(area, frontier.corners, titles, own, choose);
  const about = [
    "What each budget buys. Click a corner for its policy. ",
    frontier.gap > 0 && `Between corners, the best may beat the line by up to ${number(frontier.gap)}. `,
    frontier.is_bound
      ? "The line is a bound: a policy that you can download may fall short of it. The notes say why."
      : frontier.gap === 0 && "The line is exact.",
    job.policy_rows != null && " The rest of this page is about the dashed budget.",
  ];
  return card(
    "Frontier",
    about,
    el("div.chart-and-table", area, el("div.stack", table(columns, frontier.corners), form)),
  );
}
