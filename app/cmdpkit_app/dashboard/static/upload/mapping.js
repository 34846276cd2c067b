// Which of a file's columns is which. The answers are remembered for each header that was seen.

import { byId, el, fill } from "../common/dom.js";
import { number } from "../common/format.js";
import { clearErrors, field, FieldError, offer } from "../common/forms.js";
import { controlOf, hasNextColumns, markAll, readUses, showColumns, showRoles } from "./column-uses.js";

const ROLES = {
  state: {
    label: "State",
    hint: "One label that tells the whole situation.",
    log: "needed",
    model: "needed",
  },
  action: { label: "Action", hint: "What was decided.", log: "needed", model: "needed" },
  next_state: { label: "Next state", hint: "The situation that followed.", log: "optional", model: "needed" },
  probability: { label: "Probability", hint: "The chance of this outcome.", model: "needed" },
  episode: { label: "Episode", hint: "One patient, machine or game.", log: "optional" },
  step: {
    label: "Step or date",
    hint: "The number, date or time that orders an episode.",
    log: "optional",
    model: "optional",
  },
  terminated: {
    label: "Terminated",
    hint: "True where the episode really ends.",
    log: "optional",
    model: "optional",
  },
  truncated: { label: "Truncated", hint: "True where only the record stops.", log: "optional" },
  propensity: { label: "Propensity", hint: "The chance with which the action was chosen.", log: "optional" },
};

const form = byId("mapping");
const answersByHeader = new Map();
let selects, shownPreview;
let lastRowInDoubt; // The service can find a doubt that the mapping does not show, such as a lone `done` column.

const kind = () => form.elements.kind.value;
const rolesInUse = () => Object.keys(ROLES).filter((role) => ROLES[role][kind()]);
const columnOf = (role) => (ROLES[role][kind()] && selects.get(role).value) || null;
const features = () => (kind() === "log" ? readUses().features : []);
const isNeeded = (role) => ROLES[role][kind()] === "needed" && !(role === "state" && features().length > 0);

/** Whether the columns leave it open if a last row is an ending. */
function isLastRowOpen() {
  if (kind() === "model" || columnOf("terminated")) return false;
  if (lastRowInDoubt) return true;
  const isOrdered = columnOf("episode") || columnOf("step");
  const hasNext = columnOf("next_state") || hasNextColumns();
  return Boolean(columnOf("truncated") ? isOrdered && hasNext : isOrdered || hasNext);
}

function showRelevant() {
  showRoles(
    new Map(
      rolesInUse()
        .filter(columnOf)
        .map((role) => [columnOf(role), ROLES[role].label]),
    ),
  );
  for (const [role, select] of selects) {
    select.closest(".field").hidden = !ROLES[role][kind()];
    select.options[0].text = isNeeded(role) ? "Choose a column" : "Not in the file";
  }
  for (const part of form.querySelectorAll(".of-a-log")) part.hidden = kind() === "model";
  byId("last-row").hidden = !isLastRowOpen();
}

const readAnswers = () => ({
  kind: kind(),
  roles: Object.fromEntries([...selects].map(([role, select]) => [role, select.value])),
  lastRow: form.elements.last_row.value,
  inDoubt: lastRowInDoubt,
});

/** Those given for this very header, or else what its names suggest and what fits of the last file's. */
function answersFor({ columns, mapping, needs_last_row }) {
  const earlier = shownPreview && readAnswers();
  if (earlier) answersByHeader.set(JSON.stringify(shownPreview.columns), earlier);
  const isFree = ([, column]) => columns.includes(column) && !Object.values(mapping).includes(column);
  const roles = { ...Object.fromEntries(Object.entries(earlier?.roles ?? {}).filter(isFree)), ...mapping };
  const guess = {
    kind: mapping.probability ? "model" : "log",
    roles,
    inDoubt: needs_last_row && !mapping.episode && !mapping.step,
  };
  return answersByHeader.get(JSON.stringify(columns)) ?? guess;
}

export function showMapping(preview) {
  const answers = answersFor(preview);
  [shownPreview, lastRowInDoubt] = [preview, answers.inDoubt];
  clearErrors(form);
  if (form.elements.kind.length) form.elements.kind.value = answers.kind;
  for (const radio of form.elements.last_row) radio.checked = radio.value === answers.lastRow;
  const choices = [[""], ...preview.columns.map((name) => [name])];
  selects = new Map(
    Object.keys(ROLES).map((role) => [role, offer(el("select"), choices, answers.roles[role])]),
  );
  fill(
    byId("columns"),
    [...selects].map(([role, select]) =>
      field(`columns.${role}`, ROLES[role].label, select, ROLES[role].hint),
    ),
  );
  showColumns(preview);
  fill(byId("summarised"), `The pictures show the first ${number(preview.summarised_rows)} rows.`);
  form.onchange = ({ target }) => {
    if (target.id === "mark-all") markAll(target.value);
    byId("mark-all").value = "";
    showRelevant();
  };
  showRelevant();
  form.hidden = false;
}

function readRoles() {
  const columns = {};
  for (const role of rolesInUse()) {
    const column = columnOf(role);
    const orFeatures = role === "state" && kind() === "log" ? ", or mark features below" : "";
    if (!column && isNeeded(role)) throw new FieldError(`columns.${role}`, `Choose a column${orFeatures}.`);
    if (column && Object.values(columns).includes(column))
      throw new FieldError(`columns.${role}`, "This column is already in use.");
    // Null tells the service to stop looking, so it is sent only for a column that the user took away.
    if (column || role in shownPreview.mapping) columns[role] = column;
  }
  return columns;
}

/** Beside features, a state is one more of them. */
function withFeatures({ state, next_state, ...columns }) {
  if (next_state && !state) throw new FieldError("columns.next_state", "A next state needs a state.");
  if (next_state) columns[`next_${state}`] = next_state;
  return { columns, features: [state, ...features()].filter(Boolean) };
}

/** `parts` are the fields of an upload. */
export function readMapping() {
  const roles = readRoles();
  const last_row = byId("last-row").hidden ? null : form.elements.last_row.value;
  if (last_row === "") throw new FieldError("last_row", "Choose one. It cannot be told from the file.");
  const { columns, features: names } = features().length ? withFeatures(roles) : { columns: roles };
  const parts = { columns: JSON.stringify(columns), features: JSON.stringify(names), last_row };
  return { kind: kind(), roles, signals: readUses().signals, parts };
}

/** Point an error from the service at the field that it is about. False if it is about none of these. */
export function claimError(error) {
  if (error.field === "last_row" && kind() === "log") {
    lastRowInDoubt = true;
    showRelevant();
    return true;
  }
  if (/^columns\./.test(error.field) && selects.has(error.field.split(".")[1])) return true;
  const role = error.column && rolesInUse().find((each) => columnOf(each) === error.column);
  if (role) error.field = `columns.${role}`;
  else if (controlOf(error.column))
    Object.assign(error, { field: `column:${error.column}`, control: controlOf(error.column) });
  else return false;
  return true;
}
