// Step 3: the objective, the budgets and the rest of the problem's spec.

import { bullets, byId, el, fill } from "../common/dom.js";
import { count, number } from "../common/format.js";
import { clearErrors, FieldError, numberIn, numberInput, offer } from "../common/forms.js";
import { Lines } from "./lines.js";
import { readRanges, setRanges, showRanges } from "./ranges.js";

const SIDES = [
  ["at_most", "at most"],
  ["at_least", "at least"],
];
const CRITERIA_OF_A_LOG = ["discounted", "total"];

let source;
let unedited = {}; // The fields of an earlier spec that the form has no place for.

const signalChoices = () => [["", "Choose a signal"], ...source.signals.map((name) => [name])];
const signalSelects = () => [...byId("constraints").querySelectorAll("select.signal")];

function filled(control, path, message) {
  if (control.value.trim() === "") throw new FieldError(path, message);
  return control.value;
}

const budgets = new Lines("constraints", ([signal, side, limit] = []) => {
  const controls = [
    offer(el("select.signal", { "aria-label": "Signal to limit" }), signalChoices(), signal),
    offer(el("select", { "aria-label": "Side" }), SIDES, side),
    numberInput("Budget", limit),
  ];
  const read = (path) => ({
    signal: filled(controls[0], path, "Choose a signal, or remove this budget."),
    [controls[1].value]: numberIn(controls[2], path),
  });
  return { controls, hint: el("p.hint"), read };
});

function stateLine(label, state) {
  const input = el("input.state", {
    list: "states",
    "aria-label": label,
    placeholder: "State",
    value: state,
  });
  return { controls: input, read: (path) => filled(input, path, "Enter a state.") };
}

const finalStates = new Lines("terminal", (state) => stateLine("Final state", state));

const startingStates = new Lines("initial", ([state, probability] = ["", 1]) => {
  const [line, chance] = [stateLine("Starting state", state), numberInput("Probability", probability)];
  return {
    controls: [line.controls, "with probability", chance],
    read: (path) => [line.read(path), numberIn(chance, path)],
  };
});

function loggedAverage(signal) {
  const { signals = {}, rows, episodes } = source.dataset ?? {};
  if (!Object.hasOwn(signals, signal)) return null;
  const { mean } = signals[signal];
  const inAll =
    episodes > 1 ? `, and ${number((mean * rows) / episodes)} an episode before any discount` : "";
  return `The log averages ${number(mean)} a step${inAll}.`;
}

function showWhatFollows() {
  for (const select of signalSelects())
    fill(select.closest(".line").querySelector(".hint"), loggedAverage(select.value));
  for (const type of ["discounted", "finite_horizon"]) byId(type).hidden = byId("criterion").value !== type;
  const budgeted = signalSelects().map((select) => select.value);
  showRanges(source.dataset, budgeted, byId("objective").value);
}

function showStart({ dataset }) {
  const hint = byId("initial-hint");
  const fewest = Number(hint.dataset.fewestEpisodes);
  const estimated = dataset?.episodes >= fewest;
  const commonest = Object.entries(dataset?.first_states ?? {})
    .sort(([, one], [, other]) => other - one)
    .slice(0, 3);
  const seen =
    commonest.length > 0 &&
    ` Logged starts include ${commonest.map(([state, times]) => `“${state}” (${count(times, "time")})`).join(", ")}.`;
  if (estimated) fill(hint, "Optional. Otherwise they are estimated from the log's episodes.", seen);
  else if (dataset)
    fill(
      hint,
      `Needed: it takes ${fewest} episodes to estimate them, and this log has ${count(dataset.episodes, "episode")}.`,
      seen,
    );
  else fill(hint, "Needed: a model does not say where an episode starts.");
  if (!estimated && startingStates.length === 0) startingStates.set([undefined]);
}

function showAllStates({ dataset }) {
  byId("all-states").hidden = !dataset || "states" in unedited;
  byId("copy-states").hidden = dataset?.state_labels.length < dataset?.states;
  byId("copy-states").onclick = () => (byId("state-list").value = dataset.state_labels.join("\n"));
}

/** Ask about a source. Answers that were already given stay, so that a change of columns costs no typing. */
export function showQuestion(next) {
  const first = source == null;
  source = next;
  clearErrors(byId("question"));
  fill(byId("what-was-read"), el("strong", source.summary), bullets(source.notes));
  fill(
    byId("states"),
    source.labels.map((value) => el("option", { value })),
  );
  byId("name").placeholder = source.name ?? "";
  for (const select of [byId("objective"), ...signalSelects()]) offer(select, signalChoices());
  for (const option of byId("criterion").options)
    option.disabled = source.dataset && !CRITERIA_OF_A_LOG.includes(option.value);
  if (byId("criterion").selectedOptions[0].disabled) byId("criterion").selectedIndex = 0;
  if (first) budgets.set([undefined]);
  showStart(source);
  showAllStates(source);
  showWhatFollows();
  byId("spec").onchange = showWhatFollows;
  byId("question").hidden = false;
  byId("question-title").focus();
}

/** Fill the form from an earlier problem's spec. */
export function loadSpec({
  name,
  maximize,
  minimize,
  criterion,
  constraints,
  ranges,
  initial,
  terminal,
  ...rest
}) {
  unedited = rest;
  const values = {
    name,
    direction: maximize ? "maximize" : "minimize",
    objective: maximize ?? minimize,
    criterion: criterion.type,
  };
  for (const [id, value] of Object.entries({ ...values, gamma: criterion.gamma }))
    byId(id).value = value ?? "";
  budgets.set(
    constraints.flatMap((each) =>
      SIDES.filter(([side]) => side in each).map(([side]) => [each.signal, side, each[side]]),
    ),
  );
  setRanges(ranges ?? {});
  startingStates.set(Object.entries(initial ?? {}));
  finalStates.set(terminal ?? []);
  showAllStates(source);
  showWhatFollows();
}

function readCriterion() {
  const type = byId("criterion").value;
  const parameter = { discounted: "gamma", finite_horizon: "horizon" }[type];
  return { type, ...(parameter && { [parameter]: numberIn(byId(parameter), `criterion.${parameter}`) }) };
}

function readInitial() {
  const lines = startingStates.read();
  if (new Set(lines.map(([state]) => state)).size < lines.length)
    throw new FieldError("initial", "A state is listed twice.");
  return lines.length ? Object.fromEntries(lines) : undefined;
}

function readStates() {
  const labels = byId("state-list")
    .value.split("\n")
    .filter((line) => line.trim());
  return labels.length && !byId("all-states").hidden ? labels : undefined;
}

export const readSpec = () => ({
  states: readStates(),
  ...unedited,
  name: byId("name").value.trim() || source.name || undefined,
  [byId("direction").value]: filled(byId("objective"), "maximize", "Choose a signal."),
  criterion: readCriterion(),
  constraints: budgets.read(),
  ranges: readRanges(),
  initial: readInitial(),
  terminal: finalStates.length ? finalStates.read() : undefined,
});
