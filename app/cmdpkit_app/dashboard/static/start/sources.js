// What a question can be asked of: a stored log, a model that is sent along with the spec, or a stored model.

import { count } from "../common/format.js";

const stem = (fileName) => fileName?.replace(/(\.[a-z]{2,7}){1,2}$/i, "");

/** `wanted` are the columns that the user marked as signals. */
export function logSource(dataset, wanted) {
  const { rows, episodes, states, actions, features, signals, unusable_columns } = dataset;
  const sizes = [
    count(rows, dataset.single_decisions ? "single decision" : "transition"),
    episodes && count(episodes, "episode"),
    states ? count(states, "state") : count(Object.keys(features).length, "feature"),
    count(actions, "action"),
  ];
  const faults = Object.entries(unusable_columns).filter(([name]) => wanted?.includes(name));
  return {
    dataset,
    hasFeatures: states === 0,
    name: stem(dataset.name),
    signals: Object.keys(signals).filter((name) => wanted?.includes(name) ?? true),
    labels: [...new Set([...Object.keys(dataset.first_states), ...dataset.state_labels])],
    summary: `Read ${sizes.filter(Boolean).join(", ")}.`,
    notes: [...faults.map(([name, fault]) => `${name} cannot be a signal: ${fault}`), ...dataset.notes],
  };
}

/** The model of a problem's JSON file that holds its own transitions. */
export const INLINE_MODEL = {
  model: {},
  signals: [],
  labels: [],
  summary: "The model is checked in full when you run the job.",
  notes: [],
};

export function modelSource({ files: [file], preview, roles, parts }) {
  const stateAt = preview.columns.indexOf(roles.state);
  const numeric = [...preview.signals, ...Object.values(preview.mapping)];
  return {
    ...INLINE_MODEL,
    name: stem(file.name),
    signals: numeric.filter((name) => !Object.values(roles).includes(name)),
    labels: [...new Set(preview.rows.map((row) => row[stateAt]))],
    model: { transitions: file, columns: parts.columns },
  };
}

/** A stored model keeps only the signals that its problem names. It may stand beside a log, to score the result. */
export function withStoredModel({ id, info, spec }, log) {
  const size = `${count(info.states, "state")} and ${count(info.actions, "action")}`;
  return {
    labels: [],
    summary: `The stored model has ${size}.`,
    notes: info.notes,
    ...log,
    signals: [...new Set([spec.maximize ?? spec.minimize, ...spec.constraints.map(({ signal }) => signal)])],
    model: { model_of: id },
    fixedSpec: spec,
  };
}
