// What the user promises about the system. A certificate from a log rests on it, so the log only gives hints.

import { byId, el, fill } from "../common/dom.js";
import { count, number } from "../common/format.js";
import { FieldError, filled } from "../common/forms.js";
import { isBlank, numberIn, numberInput, optionalNumberIn, typed } from "../common/numbers.js";
import { Lines } from "./lines.js";
import { Ranges } from "./ranges.js";

/** The job's options that are asked for here. */
export const LENGTH_PROMISES = ["max_episode_length", "max_mean_remaining_steps"];

const ranges = new Ranges("ranges", (signal) => `possible ${signal}`);
const episodeRanges = new Ranges("episode_ranges", (signal) => `${signal} in the rest of an episode`);
let actions = [];

const prices = new Lines("prices", ([signal, byAction = {}] = []) => {
  const name = el("input.signal", { "aria-label": "Priced signal", placeholder: "Signal", value: signal });
  const given = new Map(Object.entries(byAction));
  const inputs = [...new Set([...actions, ...given.keys()])].map((action) => [
    action,
    numberInput(`Price of ${action}`, given.get(action)),
  ]);
  function read(path) {
    const signal = filled(name, path, "Name the signal, or remove these prices.").trim();
    return [signal, Object.fromEntries(inputs.map(([action, input]) => [action, numberIn(input, path)]))];
  }
  return { controls: [name, inputs.map(([action, input]) => el("span.row", action, input))], read };
});

export const pricedSignals = () =>
  [...byId("prices").querySelectorAll("input.signal")].map(({ value }) => value.trim()).filter(Boolean);

export function showPromises({ dataset }, budgeted, objective) {
  actions = dataset?.action_labels ?? [];
  const unpriced = [...budgeted, objective].filter((signal) => dataset && !pricedSignals().includes(signal));
  ranges.show(unpriced, (signal) => {
    const seen = dataset && Object.hasOwn(dataset.signals, signal) && dataset.signals[signal];
    return (
      seen && [
        budgeted.includes(signal) ? "Needed for a certificate." : "Optional.",
        ` The log happens to show ${number(seen.min, 7)} to ${number(seen.max, 7)}.`,
      ]
    );
  });
  byId("ranges").hidden = ranges.area.children.length === 0;
  byId("prices").hidden = !dataset && prices.length === 0;

  episodeRanges.show(dataset ? budgeted : []);
  const isGiven =
    episodeRanges.loaded?.length > 0 ||
    budgeted.some((signal) => episodeRanges.has(signal)) ||
    !LENGTH_PROMISES.map(byId).every(isBlank);
  byId("episode-promise").hidden = !dataset && !isGiven;
  byId("episode-promise").open ||= isGiven || byId("criterion").value === "total";
  const { rows, episodes } = dataset ?? {};
  fill(
    byId("logged-length"),
    episodes > 0 &&
      ` The log's records last ${count(Number((rows / episodes).toPrecision(3)), "step")} on average.`,
  );
}

export function setPromises(spec) {
  ranges.set(spec.ranges);
  episodeRanges.set(spec.episode_ranges);
  prices.set(Object.entries(spec.prices ?? {}));
}

export function setLengths(options) {
  for (const name of LENGTH_PROMISES) byId(name).value = typed(options[name]);
}

export const readLengths = () =>
  Object.fromEntries(LENGTH_PROMISES.map((name) => [name, optionalNumberIn(byId(name), `options.${name}`)]));

export function readPromises() {
  const priced = prices.read();
  if (new Set(priced.map(([signal]) => signal)).size < priced.length)
    throw new FieldError("prices", "A signal is listed twice.");
  return {
    ranges: ranges.read(),
    episode_ranges: episodeRanges.read(),
    prices: priced.length ? Object.fromEntries(priced) : undefined,
  };
}

/** Stop a job on a log that could certify nothing, unless the user has said that this is wanted. */
export function checkCertifiable({ constraints, criterion, ...spec }, options) {
  const lacking = (given) =>
    constraints.map(({ signal }) => signal).find((signal) => !Object.hasOwn(given ?? {}, signal));
  const unranged = lacking({ ...spec.ranges, ...spec.prices });
  const isUnpromised =
    criterion.type === "total" &&
    lacking(spec.episode_ranges) &&
    LENGTH_PROMISES.every((name) => options[name] == null);
  if (byId("waive").checked || !(unranged || isUnpromised)) return;
  byId("waiver").hidden = false;
  if (unranged)
    throw new FieldError(`ranges.${unranged}`, `With no range for ${unranged}, nothing can be certified.`);
  throw new FieldError("episode-promise", "Without one of these promises, nothing can be certified.");
}
