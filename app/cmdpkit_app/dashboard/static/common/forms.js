// Fields, and errors beside the field that caused them. `data-field` holds the API's names for it, as a|b.

import { ApiError } from "./api.js";
import { byId, el, fill } from "./dom.js";

export class FieldError extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

let fieldsMade = 0;

export function field(name, label, control, hint) {
  control.id = `field-${fieldsMade++}`;
  const about = hint && el("p.hint", hint);
  return el("div.field", { "data-field": name }, el("label", { for: control.id }, label), control, about);
}

/** Fill a select from [value, label] pairs, and keep the choice if it is still on offer. */
export function offer(select, choices, chosen = select.value) {
  fill(
    select,
    choices.map(([value, label = value]) => el("option", { value, selected: value === chosen }, label)),
  );
  return select;
}

export const numberInput = (label, value) =>
  el("input", { type: "number", step: "any", "aria-label": label, value });

export function numberIn(input, name) {
  if (Number.isNaN(input.valueAsNumber)) throw new FieldError(name, "Enter a number.");
  return input.valueAsNumber;
}

export const isBlank = (input) => input.value === "" && !input.validity.badInput;

export function clearErrors(form) {
  for (const message of form.querySelectorAll(".error")) message.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

/** The field on show whose name is the longest start of the path. The name "" takes whatever is left. */
function placeOf(form, path) {
  const names = (place) => [place.dataset.field, ...place.dataset.field.split("|")];
  const places = [...form.querySelectorAll("[data-field]")].filter((place) => !place.closest("[hidden]"));
  for (const parts = path.split("."); parts.length; parts.pop()) {
    const place = places.find((each) => names(each).includes(parts.join(".")));
    if (place) return place;
  }
  return places.find((place) => place.dataset.field === "");
}

/** Show a refusal in the form. Any other error is thrown on, for the page to report. */
export function showError(form, error) {
  const refused = error instanceof FieldError || (error instanceof ApiError && error.status !== 401);
  const place = refused && placeOf(form, error.field ?? "");
  if (!place) throw error;
  const named = place.dataset.field !== "";
  const text = named ? error.message.replace(`${error.field}: `, "") : error.message;
  const message = el("p.error", { id: `error-${fieldsMade++}`, role: "alert" }, text);
  place.append(message);
  place.closest("details")?.setAttribute("open", "");
  const controls = [...place.querySelectorAll("input, select, textarea")];
  const control = controls.find((each) => each.value === "") ?? controls[0];
  control?.setAttribute("aria-invalid", "true");
  control?.setAttribute("aria-describedby", message.id);
  control?.focus();
  message.scrollIntoView({ block: "nearest" });
}

/** Do a button's work once, however often it is pressed meanwhile. It keeps the focus, as a disabled one would not. */
export async function whileBusy(button, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  byId("failure").hidden = true;
  try {
    await work();
  } finally {
    button.ariaBusy = null;
  }
}

export const actionButton = (kind, label, work, attributes) =>
  el(
    `button${kind}`,
    { type: "button", ...attributes, onclick: (event) => whileBusy(event.currentTarget, work) },
    label,
  );

export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    clearErrors(form);
    whileBusy(form.querySelector("button:not([type])"), work).catch((error) => showError(form, error));
  });
}
