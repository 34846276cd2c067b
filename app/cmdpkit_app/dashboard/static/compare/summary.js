// A table with a column for each job: its verdict, its numbers, and the options that set it apart.

import { seriesColour } from "../charts/marks.js";
import { el, table } from "../common/dom.js";
import {
  constraint,
  count,
  criterion,
  duration,
  interval,
  MISSING,
  number,
  optionValue,
  percent,
} from "../common/format.js";
import {
  badge,
  budgetsOf,
  finding,
  jobLink,
  jobName,
  reported,
  shortId,
  STATES,
  stoppedEarly,
  VERDICTS,
} from "../common/jobs.js";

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
  const bound =
    job.result.certificate.basis !== "model" &&
    (report.bound == null ? ", no bound" : `, bound ${reported(report.bound, report)}`);
  return [
    el("strong", reported(report.value, report)),
    bound,
    el("div", badge(VERDICTS[report.verdict], "")),
  ];
}

const withId = (name, id) => [name ?? "Deleted or unnamed", " ", el("code.muted", shortId({ id }))];

const logCell = ({ job, dataset }) =>
  job.dataset_id
    ? [withId(dataset?.name, job.dataset_id), dataset && el("div.hint", count(dataset.rows, "row"))]
    : "None";

const policyCell = ({ job, judged }) => (job.policy_id ? withId(judged, job.policy_id) : MISSING);

function verdictCell({ job }) {
  const early = job.result && stoppedEarly(job) && el("div.hint", "Stopped early");
  return [badge(job.result ? finding(job) : STATES[job.state]), early];
}

function rowsFor(entries) {
  const jobs = entries.map(({ job }) => job);
  const ofJob = (cell) => (entry) => cell(entry.job);
  const budgets = new Set(jobs.flatMap(reportsOf).map(constraint));
  const budget = (name) => (job) =>
    budgetCell(
      reportsOf(job).find((each) => constraint(each) === name),
      job,
    );
  const asked = ({ job, problem }) => budgetsOf(job, problem).map((each) => el("div", constraint(each)));
  const setting = (name) => (job) => optionValue(settingsOf(job)[name]);
  const settings = [...new Set(jobs.flatMap((job) => Object.keys(settingsOf(job))))];
  const differing = settings.filter((name) => new Set(jobs.map(setting(name))).size > 1);
  return [
    ["Problem", ofJob(jobName)],
    ["Criterion", ({ problem }) => (problem ? criterion(problem.criterion) : MISSING)],
    ["Budgets asked", asked],
    jobs.some((job) => job.dataset_id) && ["Log", logCell],
    jobs.some((job) => job.policy_id) && ["Policy evaluated", policyCell],
    ["Verdict", verdictCell],
    ["Objective", ofJob(objective)],
    ...[...budgets].map((name) => [name, ofJob(budget(name))]),
    ["Basis", ofJob(basis)],
    ["Took", ({ job }) => duration(job) ?? MISSING],
    ...differing.map((name) => [el("code", name), ofJob(setting(name))]),
  ].filter(Boolean);
}

export function summary(entries) {
  const column = (entry) => ({
    title: [
      el("span.swatch", { style: { background: seriesColour(entry.index) } }),
      jobLink(entry.job, entry.name),
    ],
    cell: ([, cell]) => cell(entry),
  });
  const columns = [{ title: "Job", cell: ([title]) => title }, ...entries.map(column)];
  const mixed = new Set(entries.map(({ job }) => job.problem_id)).size > 1;
  return [
    mixed &&
      el(
        "p.notice.plain",
        "These jobs have different problems. Check that their numbers mean the same thing.",
      ),
    el("section.card.side-by-side", { "aria-label": "Results" }, table(columns, rowsFor(entries))),
  ];
}
