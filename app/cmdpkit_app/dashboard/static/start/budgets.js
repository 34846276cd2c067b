// The budgets: a signal, a side and a limit, which on a log may be relative to the logged behaviour.

import { byId, el, fill } from "../common/dom.js";
import { number } from "../common/format.js";
import { filled, offer, offerKeeping } from "../common/forms.js";
import { numberIn, numberInput } from "../common/numbers.js";
import { Lines } from "./lines.js";

const SIDES = [
  ["at_most", "at most"],
  ["at_least", "at least"],
];
const UNITS = [
  ["", "in its own units"],
  ["logged", "× the logged behaviour's"],
];

const lines = new Lines("constraints", ([signal, side, limit] = []) => {
  const isRelative = limit != null && typeof limit !== "number";
  const [signals, sides, input, unit] = [
    offerKeeping(el("select.signal", { "aria-label": "Signal to limit" }), [], signal),
    offer(el("select", { "aria-label": "Side" }), SIDES, side),
    numberInput("Budget", isRelative ? (limit.logged ?? 1) : limit),
    offer(el("select.unit", { "aria-label": "Unit" }), UNITS, isRelative ? "logged" : ""),
  ];
  function read(path) {
    const name = filled(signals, path, "Choose a signal, or remove this budget.");
    const value = numberIn(input, path);
    return { signal: name, [sides.value]: !unit.value ? value : value === 1 ? "logged" : { logged: value } };
  }
  return { controls: [signals, sides, input, unit], hint: el("p.hint"), read };
});

const all = (selector) => [...byId("constraints").querySelectorAll(selector)];

function loggedAverage(signal, { signals = {}, rows, episodes } = {}) {
  if (!Object.hasOwn(signals, signal)) return null;
  const { mean } = signals[signal];
  const inAll =
    episodes > 1 ? `, and ${number((mean * rows) / episodes)} an episode before any discount` : "";
  return `The log averages ${number(mean)} a step${inAll}.`;
}

export function showBudgets(signalChoices, dataset) {
  for (const select of all("select.signal")) {
    offerKeeping(select, signalChoices);
    fill(select.closest(".line").querySelector(".hint"), loggedAverage(select.value, dataset));
  }
  for (const unit of all("select.unit")) unit.hidden = !dataset && !unit.value;
}

/** A constraint with two sides is two budgets. */
export const oneSided = (constraints) =>
  constraints.flatMap((each) =>
    SIDES.filter(([side]) => each[side] != null).map(([side]) => ({
      signal: each.signal,
      [side]: each[side],
    })),
  );

export const setBudgets = (constraints) =>
  lines.set(oneSided(constraints).map(({ signal, ...limit }) => [signal, ...Object.entries(limit)[0]]));

export const budgetedSignals = () =>
  [...new Set(all("select.signal").map(({ value }) => value))].filter(Boolean);
export const readBudgets = () => lines.read();

lines.set([undefined]);
