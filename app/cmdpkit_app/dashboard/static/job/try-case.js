// A box in which to try one case. The service decides, just as it would for a program.

import { address, post } from "../common/api.js";
import { card, el, fill } from "../common/dom.js";
import { number, percent } from "../common/format.js";
import { field, FieldError, offer, onSubmit } from "../common/forms.js";
import { numberIn, numberInput, optionalNumberIn } from "../common/numbers.js";
import { isRules } from "../result/rules.js";

/** Each gives { name, node, read }. */
function numberField(name, hint, read = optionalNumberIn, value) {
  const input = numberInput(null, value);
  return {
    name,
    node: field(`rows.${name}`, name, input, hint),
    read: () => read(input, `rows.${name}`) ?? null,
  };
}

function labelField(name, labels, at) {
  const input = el("input", { list: `labels-${at}`, autocomplete: "off" });
  const node = field(`rows.${name}`, name, input);
  node.append(
    offer(
      el("datalist", { id: `labels-${at}` }),
      [...new Set(labels)].map((label) => [label]),
    ),
  );
  return { name, node, read: () => input.value || null };
}

function featureFields(rows, dataset) {
  const tests = Map.groupBy(
    rows.flatMap((row) => row.conditions),
    (each) => each.feature,
  );
  return [...tests].map(([name, conditions], at) => {
    const { kind, min, max, category_labels = [] } = dataset?.features[name] ?? {};
    if (kind === "number" || conditions.some((each) => typeof each.value === "number"))
      return numberField(name, min != null && `The log has ${number(min)} to ${number(max)}.`);
    return labelField(name, [...conditions.flatMap((each) => each.value ?? []), ...category_labels], at);
  });
}

const stateFields = (rows) =>
  [
    labelField(
      "state",
      rows.map((row) => row.state),
      0,
    ),
    rows[0].step != null && numberField("step", "Counted from 0.", numberIn, 0),
  ].filter(Boolean);

const answer = ({ action, propensity, fallback }) => [
  "Choose ",
  el("span.action", action),
  ".",
  fallback && " The policy does not know this state, so this is the problem's fallback.",
  propensity < 1 &&
    ` It was drawn at random, with a chance of ${percent(propensity)}. Another try may differ.`,
];

export function tryCard({ job, dataset }, which, rows) {
  const fields = rows.length === 0 ? [] : isRules(rows) ? featureFields(rows, dataset) : stateFields(rows);
  if (fields.length === 0) return null;
  const outcome = el("p", { role: "status" });
  const form = el(
    "form.stack",
    { novalidate: true, oninput: () => fill(outcome) },
    el(
      "div.fields",
      fields.map(({ node }) => node),
    ),
    el("div.stack.tight", { "data-field": "" }, el("div.row", el("button", "Decide"), outcome)),
  );
  onSubmit(form, async () => {
    fill(outcome);
    const row = Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
    if (!isRules(rows) && row.state == null) throw new FieldError("rows.state", "Enter a state.");
    const { decisions } = await post(address(`/v1/jobs/${job.id}/decisions`, { which }), { rows: [row] });
    fill(outcome, answer(decisions[0]));
  });
  return card(
    "Try a case",
    isRules(rows) && "These are the features that the rules read. An empty one is missing.",
    form,
  );
}
