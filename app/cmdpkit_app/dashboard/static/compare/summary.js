// A table with a column for each job: its verdict, its numbers, and the options that set it apart.

import { seriesColour } from "../common/charts.js";
import { el, table } from "../common/dom.js";
import {
  against,
  constraint,
  duration,
  interval,
  MISSING,
  number,
  optionValue,
  percent,
} from "../common/format.js";
import { badge, finding, jobLink, jobName, sideOf, STATES, VERDICTS } from "../common/jobs.js";

const reportsOf = (job) => (job.policy_rows == null ? [] : job.result.certificate.constraints);
const settingsOf = (job) => ({ ...job.options, constraints: null, seed: job.seed });

function objective(job) {
  if (job.objective?.value == null) return MISSING;
  const { signal, value, interval: ends } = job.objective;
  return [el("strong", number(value)), ` ${signal}`, ends && el("div.hint", interval(ends))];
}

function basis(job) {
  if (!job.result) return MISSING;
  const { basis, confidence } = job.result.certificate;
  return basis === "model" ? "model, exact" : `${basis.replace("_", " ")}, ${percent(confidence)}`;
}

function budgetCell(report, job) {
  if (!report) return MISSING;
  const { limit } = sideOf(report);
  const bound =
    job.result.certificate.basis !== "model" &&
    (report.bound == null ? ", no bound" : `, bound ${against(report.bound, limit)}`);
  return [el("strong", against(report.value, limit)), bound, el("div", badge(VERDICTS[report.verdict], ""))];
}

function rowsFor(jobs) {
  const budgets = new Set(jobs.flatMap(reportsOf).map(constraint));
  const setting = (name) => (job) => optionValue(settingsOf(job)[name]);
  const settings = [...new Set(jobs.flatMap((job) => Object.keys(settingsOf(job))))];
  const differing = settings.filter((name) => new Set(jobs.map(setting(name))).size > 1);
  return [
    ["Problem", jobName],
    ["Verdict", (job) => badge(job.result ? finding(job) : STATES[job.state])],
    ["Objective", objective],
    ...[...budgets].map((name) => [
      name,
      (job) =>
        budgetCell(
          reportsOf(job).find((each) => constraint(each) === name),
          job,
        ),
    ]),
    ["Basis", basis],
    ["Took", (job) => duration(job) ?? MISSING],
    ...differing.map((name) => [el("code", name), setting(name)]),
  ];
}

export function summary(entries) {
  const jobs = entries.map(({ job }) => job);
  const column = ({ job, name, series }) => ({
    title: [el("span.swatch", { style: { background: seriesColour(series) } }), jobLink(job, name)],
    cell: ([, cell]) => cell(job),
  });
  const columns = [{ title: "Job", cell: ([title]) => title }, ...entries.map(column)];
  const mixed = new Set(jobs.map((job) => job.problem_id)).size > 1;
  return [
    mixed &&
      el(
        "p.notice.plain",
        "These jobs have different problems. Check that their numbers mean the same thing.",
      ),
    el("section.card.side-by-side", { "aria-label": "Results" }, table(columns, rowsFor(jobs))),
  ];
}
