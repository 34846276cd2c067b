// What to do next, and where the data is thin.

import { bullets, card, el, table } from "../common/dom.js";
import { count, loosely, number, percent } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { runJob } from "../common/jobs.js";

const step = (title, text) => [el("strong", title), " ", text];

function stepsOnLog({ advice, certificate }, problem) {
  const signals = new Set(certificate.constraints.map((each) => each.signal));
  const unranged = [...signals].filter((signal) => problem && !Object.hasOwn(problem.ranges ?? {}, signal));
  const {
    estimated_rows_needed: rows,
    estimated_certifiable_budgets: budgets,
    thin_pairs: thin,
  } = advice ?? {};
  return [
    unranged.length > 0 &&
      step("Declare a range", `for ${unranged.join(", ")}: the least and most that one step can give.`),
    rows && step("Collect more data.", `About ${count(rows, "row")} like these could be enough.`),
    budgets?.length > 0 &&
      step("Loosen the budgets.", `This log could certify roughly: ${budgets.map(loosely).join(", ")}.`),
    thin?.length > 0 && step("Aim new data", "at the states and actions where it is thin, listed below."),
  ];
}

export function adviceCard({ job: { result, verdict, id, dataset_id }, problem, dataset }) {
  if (verdict === "certified" || !(dataset_id || result.online?.optimum != null)) return null;
  const steps = dataset_id
    ? stepsOnLog(result, problem)
    : [step("Learn for more episodes,", "or use plan, which solves a known model exactly.")];
  // The form builds a new problem from the spec alone, which would lose a model and the actions that it allows.
  const again =
    dataset &&
    problem?.transitions === null &&
    el("div", el("a.button", { href: `/new?job=${id}` }, "Change the question"));
  return card(
    "What to do next",
    "These are estimates, and not promises.",
    bullets([step("Do not rely on this policy", "to keep the budgets."), ...steps.filter(Boolean)]),
    again,
  );
}

export function nearestBudgetsCard({ job }) {
  const constraints = job.result.plan?.nearest_budgets;
  if (!constraints) return null;
  const plan = () => runJob({ algorithm: "plan", problem_id: job.problem_id, options: { constraints } });
  return card(
    "What to do next",
    "These are the nearest budgets that some policy can meet.",
    bullets(constraints.map(loosely)),
    el("div", actionButton(".primary", "Plan with these budgets", plan)),
  );
}

export function thinDataCard({ job: { result } }) {
  const pairs = result.advice?.thin_pairs;
  if (!pairs?.length) return null;
  const columns = [
    { title: "State", cell: (pair) => pair.state },
    { title: "Action", cell: (pair) => pair.action },
    { title: "Rows", number: true, cell: (pair) => number(pair.rows) },
    { title: "Share of the uncertainty", number: true, cell: (pair) => percent(pair.share) },
  ];
  return card(
    "Where the data is thin",
    "More rows of these would tighten the bounds most.",
    table(columns, pairs),
  );
}
