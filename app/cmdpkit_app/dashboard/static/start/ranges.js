// The range of each signal in use. It is the user's promise, so what the log shows is only ever a hint.

import { byId, el, fill } from "../common/dom.js";
import { exact } from "../common/format.js";
import { isBlank, numberIn, numberInput } from "../common/forms.js";

let lines = new Map();
let shown = [];

function line(signal, [least, most] = []) {
  const inputs = [
    numberInput(`Least possible ${signal}`, least),
    numberInput(`Most possible ${signal}`, most),
  ];
  const hint = el("p.hint");
  const row = el("div.row", el("span.signal", signal), el("span.row", "from", inputs[0], "to", inputs[1]));
  return { inputs, hint, node: el("div.field.line", { "data-field": `ranges.${signal}` }, row, hint) };
}

export function setRanges(ranges) {
  lines = new Map(Object.entries(ranges).map(([signal, range]) => [signal, line(signal, range)]));
}

/** What was typed for a signal is kept while it is out of use. */
export function showRanges(dataset, budgeted, objective) {
  shown = dataset ? [...new Set([...budgeted, objective])].filter(Boolean) : [];
  byId("ranges").hidden = shown.length === 0;
  for (const signal of shown) {
    if (!lines.has(signal)) lines.set(signal, line(signal));
    const { min, max } = dataset.signals[signal];
    const need = budgeted.includes(signal) ? "Needed for a certificate." : "Optional for the objective.";
    fill(lines.get(signal).hint, `${need} The log happens to show ${exact(min)} to ${exact(max)}.`);
  }
  const [area, nodes] = [
    byId("ranges").querySelector(".lines"),
    shown.map((signal) => lines.get(signal).node),
  ];
  if (nodes.length !== area.children.length || nodes.some((node, at) => node !== area.children[at]))
    fill(area, nodes);
}

export function readRanges() {
  const given = shown.filter((signal) => !lines.get(signal).inputs.every(isBlank));
  const read = (signal) => lines.get(signal).inputs.map((input) => numberIn(input, `ranges.${signal}`));
  return Object.fromEntries(given.map((signal) => [signal, read(signal)]));
}
