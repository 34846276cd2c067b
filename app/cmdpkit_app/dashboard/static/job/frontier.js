// The best objective as one budget varies. Choosing a point plans for that budget.

import { asText, chartArea, colour, draw } from "../shared/charts.js";
import { card, el, table } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { actionButton, numberIn, numberInput, onSubmit, whileBusy } from "../shared/forms.js";
import { budgetsOf, runJob } from "../shared/jobs.js";

/** The constraints with one side of one signal set to `budget`, and all else as it was. */
function withBudget(constraints, { signal, side }, budget) {
  const others = constraints
    .map((each) => (each.signal === signal ? { ...each, [side]: undefined } : each))
    .filter((each) => (each.at_most ?? each.at_least) != null);
  return [{ signal, [side]: budget }, ...others];
}

async function drawFrontier(area, corners, titles, choose) {
  const [x, y] = titles.map((text) => ({ title: { text: asText(text) } }));
  const trace = {
    x: corners.map((corner) => corner.budget),
    y: corners.map((corner) => corner.objective),
    mode: "lines+markers",
    line: { color: colour("accent"), width: 2 },
    marker: { size: 10 },
    hovertemplate: "budget %{x:.4~g}, best %{y:.4~g}<br>Click for its policy<extra></extra>",
  };
  await draw(area, [trace], { xaxis: x, yaxis: y, hovermode: "closest" });
  area.on("plotly_click", ({ points }) => whileBusy(area, () => choose(corners[points[0].pointIndex].budget)));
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
    actionButton(".small", "Policy", () => choose(budget), { "aria-label": `Policy for a budget of ${number(budget)}` });
  const columns = [
    { title: titles[0], cell: (corner) => number(corner.budget, 6) },
    { title: titles[1], number: true, cell: (corner) => number(corner.objective, 6) },
    { title: el("span.for-readers", "Policy"), number: true, cell: button },
  ];

  const input = numberInput("Any other budget");
  const controls = el("div.row", el("label.row", "Any other budget", input), el("button", "Get its policy"));
  const form = el("form.line", { novalidate: true }, el("div.field", { "data-field": "" }, controls));
  onSubmit(form, () => choose(numberIn(input)));

  const area = chartArea("The best objective at each budget, as in the table", ".large");
  drawFrontier(area, frontier.corners, titles, choose);
  const about = "What each budget buys. The line is exact, and straight between its corners. Click a corner for its policy.";
  return card("Frontier", about, el("div.policy", area, el("div.stack", table(columns, frontier.corners), form)));
}
