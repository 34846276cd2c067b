// What a result rests on, how it was made, and its files.

import { bullets, card, el, facts, icon } from "../common/dom.js";
import { constraint, count, exact, optionValue } from "../common/format.js";
import { budgetsOf } from "../common/jobs.js";

const CRITERIA = {
  discounted: ({ gamma }) => `Sum, discounted by ${exact(gamma)} a step`,
  finite_horizon: ({ horizon }) => `Sum over ${count(horizon, "step")}`,
  total: () => "Sum until the episode ends",
  average: () => "Long-run mean per step",
};

export function assumptionsCard({ job: { result }, problem, dataset }) {
  const { assumptions } = result.certificate;
  const notes = [...result.notes, ...(problem?.notes ?? []), ...(dataset?.notes ?? [])];
  return el(
    "div.columns",
    assumptions.length > 0 &&
      card("Assumptions", "The verdict holds only if these do.", bullets(assumptions)),
    notes.length > 0 && card("Notes", "What was inferred, repaired or worth knowing.", bullets(notes)),
  );
}

export function settingsCard({ job, problem, dataset }) {
  const lines = (items) =>
    items.length
      ? el(
          "div.scroll.tall",
          items.map((item) => el("div", item)),
        )
      : null;
  const { constraints: _, ...options } = job.options;
  const ranges = Object.entries(problem?.ranges ?? {});
  return card(
    "Question and options",
    !problem && "The problem has been deleted.",
    facts([
      ["Maximise", problem?.maximize],
      ["Minimise", problem?.minimize],
      ["Criterion", problem && CRITERIA[problem.criterion.type](problem.criterion)],
      ["Budgets", lines(budgetsOf(job, problem).map(constraint)) ?? "None"],
      [
        "Ranges in one step",
        lines(ranges.map(([signal, range]) => `${signal} ${range.map(exact).join(" to ")}`)),
      ],
      ["Log", dataset?.name],
      ["Algorithm", job.algorithm],
      ...Object.entries({ ...options, seed: job.seed }).map(([name, value]) => [
        el("code", name),
        optionValue(value),
      ]),
    ]),
  );
}

export function downloadsCard({ job, problem }) {
  const path = `/v1/jobs/${job.id}`;
  const file = (title, href, download) => el("a.button", { href, download }, icon("download"), title);
  const files = el(
    "div.row",
    job.policy_rows != null && file("Policy (CSV)", `${path}/policy?format=csv`, true),
    file("Certificate (JSON)", `${path}/certificate`, `certificate-${job.id}.json`),
    file("Curves (CSV)", `${path}/curves?format=csv`, true),
    file("Whole result (JSON)", path, `job-${job.id}.json`),
    problem &&
      file("Problem (JSON)", `/v1/problems/${job.problem_id}/spec`, `problem-${job.problem_id}.json`),
  );
  const ids = facts([
    ["Job", el("code", job.id)],
    ["Problem", el("a", { href: `/?problem_id=${job.problem_id}` }, el("code", job.problem_id))],
    [
      "Dataset",
      job.dataset_id && el("a", { href: `/?dataset_id=${job.dataset_id}` }, el("code", job.dataset_id)),
    ],
    ["Policy", job.policy_id && el("code", job.policy_id)],
  ]);
  return card(
    "Downloads",
    "The files keep full precision. The certificate is about exactly this policy.",
    files,
    ids,
  );
}
