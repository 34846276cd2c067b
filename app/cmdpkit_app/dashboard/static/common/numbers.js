// Typed numbers. A browser's own number field drops the keys that it does not expect, so 0,6 would become 6.

import { el } from "./dom.js";
import { FieldError } from "./forms.js";

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const LIKE_THOUSANDS = /^[-+]?[1-9]\d{0,2}([.,])\d{3}$/;
// As the pages show large numbers. A second mark leaves no doubt about the first.
const GROUPED = /^[-+]?[1-9]\d{0,2},\d{3}((,\d{3})+|(,\d{3})*\.\d+)$/;
const POINT_GROUPS_THOUSANDS = (1e6).toLocaleString(navigator.language).includes(".");

/** Whether its mark could stand for decimals or for thousands. */
function isAmbiguous(text) {
  const mark = text.match(LIKE_THOUSANDS)?.[1];
  return mark === "," || (mark === "." && POINT_GROUPS_THOUSANDS);
}

/** A number as a field shows it, which reads back the same. */
export const typed = (value) => (value == null ? "" : `${value}${isAmbiguous(String(value)) ? "0" : ""}`);

export const numberInput = (label, value, attributes) =>
  el("input.numeric", { "aria-label": label, value: typed(value), autocomplete: "off", ...attributes });

export const isBlank = (input) => input.value.trim() === "";

/** The number in a field, with a point or a comma for decimals. `name` is the field's, for an error. */
export function numberIn(input, name) {
  const entered = input.value.trim().replace("−", "-");
  const text = GROUPED.test(entered) ? entered.replaceAll(",", "") : entered;
  const refuse = (message) => Object.assign(new FieldError(name, message), { control: input });
  if (text === "") throw refuse("Enter a number.");
  if (isAmbiguous(text))
    throw refuse(`${text} could mean two things. Write ${text.replace(/[.,]/, "")} or ${text}0.`);
  const value = Number(text.replace(",", "."));
  if (!NUMBER.test(text) || !Number.isFinite(value))
    throw refuse(`“${text}” is not a plain number. Write it as in 0.05 or 10000, with no unit or separator.`);
  return value;
}

export const optionalNumberIn = (input, name) => (isBlank(input) ? undefined : numberIn(input, name));
