// What to do next, and where the data is thin.

import { bullets, card, el, table } from "../common/dom.js";
import { constraint, count, loosened, number, percent } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { runLike } from "../common/jobs.js";

const step = (title, text) => [el("strong", title), " ", text];

function stepsOnLog({ advice, certificate }, problem) {
  const signals = new Set(certificate.constraints.map((each) => each.signal));
  const isDeclared = (signal) => Object.hasOwn({ ...problem.ranges, ...problem.prices }, signal);
  const unranged = [...signals].filter((signal) => problem && !isDeclared(signal));
  const {
    estimated_rows_needed: rows,
    estimated_certifiable_budgets: budgets,
    thin_pairs: thin,
  } = advice ?? {};
  return [
    unranged.length > 0 &&
      step("Declare a range", `for ${unranged.join(", ")}: the least and most that one step can give.`),
    rows &&
      step(
        "Collect more data.",
        `About ${count(Number(rows.toPrecision(2)), "row")} like these could be enough.`,
      ),
    budgets?.length > 0 &&
      step(
        "Loosen the budgets.",
        `This log could certify roughly: ${budgets.map(loosened).map(constraint).join(", ")}.`,
      ),
    thin?.length > 0 && step("Aim new data", "at the states and actions where it is thin, listed below."),
  ];
}

function stepsOnModel({ outcome, result }) {
  if (outcome === "unbounded")
    return [step("Put a budget on what grows without limit,", "or add up the signals with a discount.")];
  if (outcome === "infeasible")
    return [step("Loosen a budget,", "or check the model and its starting states.")];
  if (result.online)
    return [
      result.online.optimum == null
        ? step("Loosen a budget.", "No policy keeps these.")
        : step("Learn for more episodes,", "or plan, which solves a known model exactly."),
    ];
  if (result.plan)
    return [step("Allow more iterations, or loosen a budget.", "The notes say why the search fell short.")];
  return [step("Plan on the model", "for the best policy that keeps these budgets.")];
}

function nearestBudgetsCard({ job, problem }) {
  const constraints = job.result.plan.nearest_budgets.map(loosened);
  const plan = () => runLike(job, "plan", { constraints });
  return card(
    "What to do next",
    "These are the nearest budgets that some policy can meet.",
    bullets(constraints.map(constraint)),
    problem && el("div", actionButton(".primary", "Plan with these budgets", plan)),
  );
}

export function adviceCard(view) {
  const { job, problem } = view;
  if (job.verdict === "certified") return null;
  if (job.result.plan?.nearest_budgets) return nearestBudgetsCard(view);
  const steps = job.dataset_id ? stepsOnLog(job.result, problem) : stepsOnModel(job);
  const canPlan = problem && !job.dataset_id && !job.result.plan;
  return card(
    "What to do next",
    job.dataset_id && "These are estimates, and not promises.",
    bullets(
      [
        job.policy_rows != null && step("Do not rely on this policy", "to keep the budgets."),
        ...steps,
      ].filter(Boolean),
    ),
    el(
      "div.row",
      canPlan && actionButton(".primary", "Plan the best policy", () => runLike(job, "plan")),
      el("a.button", { href: `/new?job=${job.id}` }, "Ask again with changes"),
    ),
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
