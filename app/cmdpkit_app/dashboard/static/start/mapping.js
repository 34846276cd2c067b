// Step 2: which of the file's columns is which.

import { byId, el, fill } from "../common/dom.js";
import { clearErrors, field, FieldError, offer } from "../common/forms.js";

const ROLES = {
  state: {
    label: "State",
    hint: "The situation in which a decision was made.",
    log: "needed",
    model: "needed",
  },
  action: { label: "Action", hint: "What was decided.", log: "needed", model: "needed" },
  next_state: { label: "Next state", hint: "The situation that followed.", log: "optional", model: "needed" },
  probability: { label: "Probability", hint: "The chance of this outcome.", model: "needed" },
  episode: { label: "Episode", hint: "One patient, machine or game.", log: "optional" },
  step: { label: "Step", hint: "The number, date or time within an episode.", log: "optional", model: "optional" },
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
let selects, inferred;
let lastRowInDoubt; // The service can find a doubt that the mapping does not show, such as a lone `done` column.

const rolesOf = (kind) => Object.keys(ROLES).filter((role) => ROLES[role][kind]);

function showRelevant() {
  const kind = form.elements.kind.value;
  for (const [role, select] of selects) {
    select.closest(".field").hidden = !ROLES[role][kind];
    select.options[0].text = ROLES[role][kind] === "needed" ? "Choose a column" : "Not in the file";
  }
  const has = (role) => selects.get(role).value !== "";
  byId("last-row").hidden =
    kind === "model" || has("terminated") || has("truncated") || (has("next_state") && !lastRowInDoubt);
}

export function askForLastRow() {
  lastRowInDoubt = true;
  showRelevant();
}

export function showMapping({ columns, mapping, needs_last_row }) {
  inferred = mapping;
  lastRowInDoubt = needs_last_row && "next_state" in mapping;
  form.reset();
  clearErrors(form);
  form.elements.kind.value = mapping.probability ? "model" : "log";
  const choices = [[""], ...columns.map((name) => [name])];
  selects = new Map(Object.keys(ROLES).map((role) => [role, offer(el("select"), choices, mapping[role])]));
  fill(
    byId("columns"),
    [...selects].map(([role, select]) =>
      field(`columns.${role}`, ROLES[role].label, select, ROLES[role].hint),
    ),
  );
  form.onchange = showRelevant;
  showRelevant();
  form.hidden = false;
}

export function readMapping() {
  const kind = form.elements.kind.value;
  const columns = {};
  for (const role of rolesOf(kind)) {
    const column = selects.get(role).value || null;
    if (!column && ROLES[role][kind] === "needed")
      throw new FieldError(`columns.${role}`, "Choose a column.");
    if (column && Object.values(columns).includes(column))
      throw new FieldError(`columns.${role}`, "This column is already in use.");
    // Null tells the service to stop looking, so it is sent only for a column that the user took away.
    if (column || role in inferred) columns[role] = column;
  }
  const last_row = byId("last-row").hidden ? null : form.elements.last_row.value;
  if (last_row === "") throw new FieldError("last_row", "Choose one. It cannot be told from the file.");
  return { kind, columns, last_row };
}
