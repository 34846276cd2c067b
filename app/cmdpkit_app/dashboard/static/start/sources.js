// What a question can be asked of: an uploaded log, or a model that is sent along with the spec.

import { count } from "../common/format.js";

const stem = (fileName) => fileName?.replace(/(\.[a-z]{2,7}){1,2}$/i, "");

export function logSource(dataset) {
  const { rows, episodes, states, actions } = dataset;
  const sizes = [
    count(rows, "transition"),
    episodes && count(episodes, "episode"),
    count(states, "state"),
    count(actions, "action"),
  ];
  return {
    dataset,
    name: stem(dataset.name),
    signals: Object.keys(dataset.signals),
    labels: [...new Set([...Object.keys(dataset.first_states), ...dataset.state_labels])],
    summary: `Read ${sizes.filter(Boolean).join(", ")}.`,
    notes: dataset.notes,
  };
}

/** The model of a problem's JSON file that holds its own transitions. */
export const INLINE_MODEL = {
  signals: [],
  labels: [],
  summary: "The model is checked in full when you run the job.",
  notes: [],
};

export function modelSource({ file, preview }, columns) {
  const stateAt = preview.columns.indexOf(columns.state);
  const numeric = [...preview.signals, ...Object.values(preview.mapping)];
  return {
    ...INLINE_MODEL,
    name: stem(file.name),
    signals: numeric.filter((name) => !Object.values(columns).includes(name)),
    labels: [...new Set(preview.rows.map((row) => row[stateAt]))],
    model: { transitions: file, columns: JSON.stringify(columns) },
  };
}
