// Each constraint's value and bound, drawn against its budget.

import { roomAround } from "../charts/axes.js";
import { card, el, firstFew } from "../common/dom.js";
import { constraint } from "../common/format.js";
import { badge, limitText, reported, sideOf, VERDICTS } from "../common/jobs.js";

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
    el(
      "div.limit",
      { style: { left: `${at(limit)}%` } },
      el("span", `budget ${report.logged ? "about " : ""}${limitText(report)}`),
    ),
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

function budget(report, result, footer) {
  const marks = marksOf(report, result);
  const verdict = VERDICTS[report.verdict];
  const entry = ({ kind, label, value, absent }) =>
    el(
      "span",
      el(`span.mark.${kind}`),
      label,
      " ",
      el("strong", value == null ? absent : reported(value, report)),
    );
  return el(
    `div.budget.stack.tight.${verdict.tone}`,
    el("div.spread", el("h3", constraint(report)), badge(verdict)),
    gauge(report, marks),
    el("p.key", marks.map(entry)),
    footer?.(report),
  );
}

/** `result` has a `certificate`, and `footer(report)` may add something under each budget. */
export function budgetsCard(result, about, { footer, shown = SHOWN_AT_FIRST } = {}) {
  const rank = (report) => WORST_FIRST.indexOf(report.verdict);
  const reports = result.certificate.constraints.toSorted((one, other) => rank(one) - rank(other));
  const draw = (report) => budget(report, result, footer);
  return reports.length > 0 && card("Budgets", about, firstFew(reports, shown, draw));
}

export function jobBudgetsCard({ job }, footer, shown) {
  const about =
    job.result.certificate.basis === "model"
      ? "The policy's expected value must stay clear of the hatching."
      : "For the returned policy. Its bound, the worst that the log cannot rule out, must stay clear of the hatching.";
  return job.policy_rows != null && budgetsCard(job.result, about, { footer, shown });
}
