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
  const options = choices.map(([value, label = value]) =>
    el("option", { value, selected: value === chosen }, label),
  );
  const isSame = (option, at) =>
    option.value === select.options[at].value && option.text === select.options[at].text;
  // Filling it again would close a list that has just been opened.
  const isCurrent =
    chosen === select.value && options.length === select.options.length && options.every(isSame);
  return isCurrent ? select : fill(select, options);
}

/** For a choice that must not change by itself: one that is no longer on offer stays, and is marked. */
export function offerKeeping(select, choices, chosen = select.value) {
  const lost = chosen && !choices.some(([value]) => value === chosen);
  return offer(select, lost ? [...choices, [chosen, `${chosen} (not found)`]] : choices, chosen);
}

export function filled(control, name, message) {
  if (control.value.trim() === "") throw new FieldError(name, message);
  return control.value;
}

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
  const refused = error instanceof FieldError || error instanceof ApiError;
  const place = refused && placeOf(form, error.field ?? "");
  if (!place) throw error;
  const named = place.dataset.field !== "";
  const text = named ? error.message.replace(`${error.field}: `, "") : error.message;
  const message = el("p.error", { id: `error-${fieldsMade++}`, role: "alert" }, text);
  place.append(message);
  place.closest("details")?.setAttribute("open", "");
  const controls = [...place.querySelectorAll("input, select, textarea")];
  const control = error.control ?? controls.find((each) => each.value === "") ?? controls[0];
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

export function actionButton(kind, label, work, attributes) {
  // The second half of a double click may land on another button, which has moved under the pointer.
  const onclick = ({ detail, currentTarget }) => detail < 2 && whileBusy(currentTarget, work);
  return el(`button${kind}`, { type: "button", ...attributes, onclick }, label);
}

export function onSubmit(form, work, onError = (error) => showError(form, error)) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    clearErrors(form);
    whileBusy(form.querySelector("button:not([type])"), work).catch(onError);
  });
}
