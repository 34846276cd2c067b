// The question: the objective, the criterion, and the parts of the form that make up the rest of a spec.

import { bullets, byId, el, fill } from "../common/dom.js";
import { clearErrors, filled, offerKeeping } from "../common/forms.js";
import { numberIn, optionalNumberIn, typed } from "../common/numbers.js";
import { budgetedSignals, readBudgets, setBudgets, showBudgets } from "./budgets.js";
import { pricedSignals, readPromises, setPromises, showPromises } from "./promises.js";
import { readStates, setStates, showStates } from "./states.js";

let source;
let setAside; // The criterion and the horizon that were chosen before a log allowed only one.
let unedited = {}; // The fields of a stored spec that the form has no place for.

function showWhatFollows() {
  const signals = [...new Set([...source.signals, ...pricedSignals()])];
  const choices = [["", "Choose a signal"], ...signals.map((name) => [name])];
  offerKeeping(byId("objective"), choices);
  showBudgets(choices, source.dataset);
  for (const part of byId("spec").querySelectorAll("[data-criterion]"))
    part.hidden = part.dataset.criterion !== byId("criterion").value;
  showPromises(source, budgetedSignals(), byId("objective").value);
}

/** A log of single decisions serves only one criterion. Any other choice stays, and the service judges it. */
function showCriteria({ dataset }) {
  const select = byId("criterion");
  const horizon = byId("horizon");
  if (setAside) [select.value, horizon.value] = setAside;
  setAside = dataset?.single_decisions && [select.value, horizon.value];
  if (setAside) [select.value, horizon.value] = ["finite_horizon", 1];
  for (const option of select.options)
    option.disabled = dataset?.single_decisions ? !option.selected : dataset && option.value === "average";
}

/** Ask about a source. Answers that were already given stay, so that a change of file costs no typing. */
export function showQuestion(next) {
  source = next;
  clearErrors(byId("question"));
  const kept = Object.keys(unedited).join(", ");
  const notes = [
    ...source.notes,
    source.fixedSpec
      ? "The stored model was built for the rest of its problem. To change what is greyed out, drop the model's file again."
      : kept && `Kept from the stored problem, with no field here: ${kept}.`,
  ];
  fill(byId("what-was-read"), el("strong", source.summary), bullets(notes.filter(Boolean)));
  byId("name").placeholder = source.name ?? "";
  for (const part of byId("spec").querySelectorAll(".of-the-model")) part.disabled = source.fixedSpec != null;
  showCriteria(source);
  showStates(source, "states" in unedited);
  showWhatFollows();
  byId("spec").onchange = showWhatFollows;
  byId("question").hidden = false;
}

/** Fill the form from a stored problem's spec. */
export function loadSpec(spec) {
  const { name, maximize, minimize, criterion, constraints, ...rest } = spec;
  const { ranges, episode_ranges, prices, initial, terminal, fallback, ...others } = rest;
  [unedited, setAside] = [others, null];
  const { type, gamma, horizon } = criterion;
  const values = { name, direction: maximize ? "maximize" : "minimize", criterion: type };
  Object.assign(
    values,
    type === "discounted" ? { gamma: typed(gamma) } : { horizon, "horizon-gamma": typed(gamma) },
  );
  for (const [id, value] of Object.entries(values)) byId(id).value = value ?? "";
  offerKeeping(byId("objective"), [], maximize ?? minimize);
  setBudgets(constraints);
  setPromises({ ranges, episode_ranges, prices });
  setStates({ initial, terminal, fallback });
}

export const forgetUnedited = () => (unedited = {});

function readCriterion() {
  const type = byId("criterion").value;
  if (type === "discounted") return { type, gamma: numberIn(byId("gamma"), "criterion.gamma") };
  if (type !== "finite_horizon") return { type };
  const horizon = numberIn(byId("horizon"), "criterion.horizon");
  return { type, horizon, gamma: optionalNumberIn(byId("horizon-gamma"), "criterion.gamma") };
}

export function readSpec() {
  const aim = {
    name: byId("name").value.trim() || source.name || undefined,
    maximize: undefined,
    minimize: undefined,
    [byId("direction").value]: filled(byId("objective"), "maximize", "Choose a signal."),
  };
  if (source.fixedSpec) return { ...source.fixedSpec, ...aim, constraints: readBudgets() };
  return {
    ...unedited,
    ...aim,
    criterion: readCriterion(),
    constraints: readBudgets(),
    ...readPromises(),
    ...readStates(),
  };
}
