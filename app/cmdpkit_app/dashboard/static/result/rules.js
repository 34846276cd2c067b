// A policy of rules, as the tree that it is: what each rule does, how often it applies, and what it changes.

import { el } from "../common/dom.js";
import { exact, percent } from "../common/format.js";

function condition({ feature, test, value, or_missing }) {
  const labels = () => value.map((label) => `“${label}”`).join(test === "in" ? " or " : " nor ");
  const phrases = {
    "<=": () => `is at most ${exact(value)}`,
    ">": () => `is above ${exact(value)}`,
    in: () => `is ${labels()}`,
    "not in": () => `is ${value.length > 1 ? "neither" : "not"} ${labels()}`,
  };
  return [el("strong", feature), ` ${phrases[test]?.() ?? test}`, or_missing && ", or is missing"];
}

/** The least share of a rule's cases in which it departs from the log. */
const changed = (rows) => 1 - rows.reduce((same, row) => same + Math.min(row.probability, row.logged), 0);

function leaf(lead, rows) {
  const [{ share, rule }] = rows;
  const likeliestFirst = rows.toSorted((one, other) => other.probability - one.probability);
  const action = ({ action, probability }) =>
    el("div", el("span.action", action), rows.length > 1 && ` ${percent(probability)}`);
  const today = ({ action, logged }) => `${action} ${percent(logged)}`;
  return el(
    "div.leaf",
    { "data-rule": rule },
    el("div", lead),
    el("div.stack.tight", likeliestFirst.map(action)),
    share != null && [
      el(
        "div.share",
        el("span.number", percent(share)),
        el("progress", { value: share, "aria-hidden": "true" }),
      ),
      el(
        "div",
        `Changes ${percent(Math.max(0, changed(rows)))} of these`,
        el("div.hint", `Today: ${likeliestFirst.map(today).join(", ")}`),
      ),
    ],
  );
}

/** Only neighbours are grouped, since the first rule that fits decides. */
function branches(rules, depth) {
  const groups = [];
  for (const rule of rules) {
    const [{ conditions }] = rule;
    const key = depth + 1 < conditions.length && JSON.stringify(conditions[depth]);
    if (key && groups.at(-1)?.key === key) groups.at(-1).rules.push(rule);
    else groups.push({ key, own: conditions[depth], rules: [rule] });
  }
  return groups.map(({ key, own, rules }) => {
    const lead = own ? [depth ? "and " : "If ", condition(own)] : "In any case";
    return el(
      "li",
      key ? [el("div.branch", lead), el("ul", branches(rules, depth + 1))] : leaf(lead, rules[0]),
    );
  });
}

export const isRules = (rows) => rows[0]?.rule != null;

export function rulesTree(rows) {
  const titles = [
    "When",
    "Action",
    ...(rows[0].share == null ? [] : ["Share of decisions", "Against today"]),
  ];
  return el(
    "div",
    el(
      "div.leaf.titles",
      titles.map((title) => el("div", title)),
    ),
    el("ul.tree", branches([...Map.groupBy(rows, (row) => row.rule).values()], 0)),
  );
}
