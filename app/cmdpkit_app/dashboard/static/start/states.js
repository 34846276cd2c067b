// What a problem says about labelled states: where episodes start and end, and which states there are.

import { byId, el, fill } from "../common/dom.js";
import { count } from "../common/format.js";
import { FieldError, filled, offerKeeping } from "../common/forms.js";
import { numberIn, numberInput } from "../common/numbers.js";
import { Lines } from "./lines.js";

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

function showStart({ dataset }) {
  const hint = byId("initial-hint");
  const fewest = Number(hint.dataset.fewestEpisodes);
  const estimated = (dataset?.single_decisions ? dataset.rows : dataset?.episodes) >= fewest;
  const commonest = Object.entries(dataset?.first_states ?? {})
    .sort(([, one], [, other]) => other - one)
    .slice(0, 3)
    .map(([state, times]) => `“${state}” (${count(times, "time")})`);
  const seen = commonest.length > 0 && ` Logged starts include ${commonest.join(", ")}.`;
  if (estimated) fill(hint, "Optional. Otherwise they are estimated from the log's episodes.", seen);
  else if (dataset)
    fill(
      hint,
      `Needed: it takes ${fewest} episodes to estimate them, and this log has ${count(dataset.episodes, "episode")}.`,
      seen,
    );
  else fill(hint, "Needed: a model does not say where an episode starts.");
  const areBlank = [...byId("initial").querySelectorAll("input.state")].every(({ value }) => value === "");
  if (areBlank) startingStates.set(estimated ? [] : [undefined]);
}

/** `areListed` if the spec that was loaded already has its states. */
export function showStates(source, areListed) {
  const { dataset, labels, hasFeatures } = source;
  byId("labelled-states").hidden = hasFeatures;
  fill(
    byId("states"),
    labels.map((value) => el("option", { value })),
  );
  showStart(source);
  byId("all-states").hidden = !dataset || areListed;
  byId("copy-states").hidden = dataset?.state_labels.length < dataset?.states;
  byId("copy-states").onclick = () => (byId("state-list").value = dataset.state_labels.join("\n"));
  offerKeeping(byId("fallback"), [
    ["", "Give an error"],
    ...(dataset?.action_labels ?? []).map((label) => [label]),
  ]);
  byId("fallback").closest(".field").hidden = byId("fallback").length === 1;
}

export function setStates({ initial = {}, terminal = [], fallback = "" }) {
  startingStates.set(Object.entries(initial));
  finalStates.set(terminal);
  offerKeeping(byId("fallback"), [[""]], fallback);
  byId("state-list").value = "";
}

export function readStates() {
  if (byId("labelled-states").hidden) return {};
  const starts = startingStates.read();
  if (new Set(starts.map(([state]) => state)).size < starts.length)
    throw new FieldError("initial", "A state is listed twice.");
  const labels = byId("state-list")
    .value.split("\n")
    .filter((line) => line.trim());
  return {
    initial: starts.length ? Object.fromEntries(starts) : undefined,
    terminal: finalStates.length ? finalStates.read() : undefined,
    fallback: byId("fallback").value || undefined,
    ...(labels.length > 0 && !byId("all-states").hidden && { states: labels }),
  };
}
