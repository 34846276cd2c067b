// A bolder policy that the log favours but cannot vouch for, beside the one that the job returned.

import { card, el, table } from "../common/dom.js";
import { constraint, count, interval, number } from "../common/format.js";
import { badge, reported, VERDICTS } from "../common/jobs.js";

const objectiveCell = ({ value, interval: ends }) => [
  el("strong", number(value)),
  ends && el("div.hint", interval(ends)),
];

const budgetCell = (report) => [
  el("strong", reported(report.value, report)),
  el("div.hint", report.bound == null ? "no bound" : `bound ${reported(report.bound, report)}`),
];

export function bestGuessCard({ job: { result } }, ...more) {
  const { best_guess: guess, objective, certificate } = result;
  if (!guess) return null;
  const policies = {
    "This policy": { objective, ...certificate },
    "Best guess": { ...guess, verdict: "not_certified" },
  };
  const rows = [
    ["Verdict", (each) => badge(VERDICTS[each.verdict])],
    [objective.signal, (each) => objectiveCell(each.objective)],
    ...guess.constraints.map((report, at) => [
      constraint(report),
      (each) => budgetCell(each.constraints[at]),
    ]),
  ];
  const columns = [
    { title: el("span.for-readers", "Figure"), cell: ([title]) => title },
    ...Object.entries(policies).map(([title, each]) => ({
      title,
      number: true,
      cell: ([, cell]) => cell(each),
    })),
  ];
  const rowsNeeded = guess.estimated_rows_needed;
  return card(
    "Best guess",
    "The log favours a bolder policy, but cannot vouch for it. It may break a budget.",
    table(columns, rows),
    rowsNeeded &&
      el("p.hint", `About ${count(Number(rowsNeeded.toPrecision(2)), "row")} could certify one as good.`),
    more,
  );
}
