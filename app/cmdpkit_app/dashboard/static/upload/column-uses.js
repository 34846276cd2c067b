// What each column with no role is for: a feature, a signal, or neither.

import { byId, el, fill } from "../common/dom.js";
import { offer } from "../common/forms.js";
import { columnPicture } from "./column-picture.js";

const USES = [
  ["feature", "Feature"],
  ["signal", "Signal"],
  ["neither", "Neither"],
];

let rows = [];
/** The user's own choices, by column. They outlast the file. */
const marked = new Map();

export const markFeatures = (names) => names.forEach((name) => marked.set(name, "feature"));

function row(summary, { signals, mapping, unusable_columns, summaries }) {
  const { name } = summary;
  const select = offer(
    el("select", { "aria-label": `Use of ${name}` }),
    USES,
    marked.get(name) ?? (signals.includes(name) ? "signal" : "neither"),
  );
  select.addEventListener("change", () => marked.set(name, select.value));
  // Until a role is taken from a column, the preview does not say whether it holds numbers.
  select.options[1].disabled = !signals.includes(name) && !Object.values(mapping).includes(name);
  if (select.selectedOptions[0].disabled) select.value = "neither";
  const [role, hint] = [el("span.muted"), el("p.hint")];
  const node = el(
    "div.column",
    el("strong", name),
    columnPicture(summary),
    el("div", select, role),
    el("div.remarks", { "data-field": `column:${name}` }, hint),
  );
  const follows = summaries.find((each) => each.next_column === name)?.name;
  return {
    ...summary,
    node,
    select,
    role,
    hint,
    follows,
    unusable: Object.hasOwn(unusable_columns, name) && unusable_columns[name],
  };
}

export function showColumns(preview) {
  rows = preview.summaries.map((summary) => row(summary, preview));
  fill(
    byId("column-list"),
    rows.map(({ node }) => node),
  );
}

const using = (use) =>
  rows.filter(({ select }) => !select.hidden && select.value === use).map(({ name }) => name);

/** `roles` gives the title of each column that has a role, which leaves it no other use. */
export function showRoles(roles) {
  for (const { name, select } of rows) select.hidden = roles.has(name);
  const features = using("feature");
  for (const { name, select, role, hint, follows, refusal, unusable, feature } of rows) {
    const after = features.includes(follows) && `${follows}, after the step`;
    select.hidden ||= Boolean(after);
    fill(role, roles.get(name) ?? after);
    const asFeature = refusal ?? `Read as a ${feature}.`;
    fill(
      hint,
      !select.hidden &&
        (select.value === "feature" ? asFeature : unusable && `It cannot be a signal: ${unusable}`),
    );
  }
}

export const readUses = () => ({ features: using("feature"), signals: using("signal") });

export const hasNextColumns = () =>
  rows.some(({ name, next_column }) => next_column && using("feature").includes(name));

export const controlOf = (column) => rows.find(({ name }) => name === column)?.select;

export function markAll(use) {
  for (const { name, select, refusal } of rows) {
    const isOpen =
      !select.hidden && (use === "feature" ? !refusal : use === "neither" || !select.options[1].disabled);
    if (isOpen) marked.set(name, (select.value = use));
  }
}
