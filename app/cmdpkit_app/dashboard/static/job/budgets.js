// Each constraint's value and bound, drawn against its budget. Plain elements, so that they appear at once.

import { roomAround } from "../common/charts.js";
import { card, el, firstFew } from "../common/dom.js";
import { against, constraint, exact, number } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { badge, runJob, sideOf, VERDICTS } from "../common/jobs.js";

const SHOWN_AT_FIRST = 5;
const WORST_FIRST = ["violated", "not_certified", "certified"];

/** From a value to its percentage of the gauge's width. */
function scaleFor(limit, values) {
  const [low, high] = [Math.min, Math.max].map((extreme) => extreme(...roomAround(limit), ...values));
  return (value) => 10 + (80 * (value - low)) / (high - low);
}

function gauge(report, marks) {
  const { limit, sign } = sideOf(report);
  const known = marks.filter((mark) => mark.value != null);
  const at = scaleFor(
    limit,
    known.map((mark) => mark.value),
  );
  const between = (...ends) => ({ left: `${Math.min(...ends)}%`, right: `${100 - Math.max(...ends)}%` });
  const edge = sign > 0 ? 100 : 0;
  const bounded = marks.some((mark) => mark.kind === "bound") && report.value != null;
  return el(
    "div.gauge",
    { "aria-hidden": "true" },
    el("div.forbidden", { style: between(at(limit), edge) }),
    bounded &&
      el("div.span", { style: between(at(report.value), report.bound == null ? edge : at(report.bound)) }),
    el("div.limit", { style: { left: `${at(limit)}%` } }, el("span", `budget ${exact(limit)}`)),
    known.toReversed().map(({ kind, value }) => el(`div.mark.${kind}`, { style: { left: `${at(value)}%` } })),
  );
}

function marksOf(report, { certificate, behaviour }) {
  const fromLog = certificate.basis !== "model";
  const logged = behaviour?.signals.find((each) => each.signal === report.signal)?.logged;
  return [
    { kind: "value", label: fromLog ? "Estimate" : "Value", value: report.value, absent: "unknown" },
    fromLog && { kind: "bound", label: "Bound", value: report.bound, absent: "none" },
    logged != null && { kind: "logged", label: "Logged", value: logged },
    report.true_value != null && { kind: "true_value", label: "On the model", value: report.true_value },
  ].filter(Boolean);
}

function price(report, job) {
  const { signal, shadow_price } = report;
  const about = shadow_price
    ? `Loosening it improves ${job.result.objective.signal} by ${number(shadow_price)} a unit, at first.`
    : "Loosening it would gain nothing.";
  const options = {
    signal,
    side: sideOf(report).sign > 0 ? "at_most" : "at_least",
    constraints: job.options.constraints,
  };
  const trace = () => runJob({ algorithm: "frontier", problem_id: job.problem_id, options });
  return el(
    "div.spread",
    el("p.hint", about),
    job.result.frontier?.signal !== signal && actionButton(".small", "Trace the frontier", trace),
  );
}

function budget(report, job) {
  const marks = marksOf(report, job.result);
  const verdict = VERDICTS[report.verdict];
  const entry = ({ kind, label, value, absent }) =>
    el(
      "span",
      el(`span.mark.${kind}`),
      label,
      " ",
      el("strong", value == null ? absent : against(value, sideOf(report).limit)),
    );
  return el(
    `div.budget.stack.tight.${verdict.tone}`,
    el("div.spread", el("h3", constraint(report)), badge(verdict)),
    gauge(report, marks),
    el("p.key", marks.map(entry)),
    report.shadow_price != null && price(report, job),
  );
}

export function budgetsCard({ job }) {
  const { constraints, basis } = job.result.certificate;
  if (job.policy_rows == null || constraints.length === 0) return null;
  const rank = (report) => WORST_FIRST.indexOf(report.verdict);
  const about =
    basis === "model"
      ? "The policy's expected value must stay clear of the hatching."
      : "The bound, the worst that the log cannot rule out, must stay clear of the hatching.";
  const reports = constraints.toSorted((one, other) => rank(one) - rank(other));
  return card(
    "Budgets",
    about,
    firstFew(reports, SHOWN_AT_FIRST, (report) => budget(report, job)),
  );
}
