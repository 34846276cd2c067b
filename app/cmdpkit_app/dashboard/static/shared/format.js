// Numbers, times and the API's names, in words.

export const MISSING = "–";
// The relative error within which an exact value meets its budget.
const ROUNDING = 1e-7;

export function number(value, digits = 4) {
  if (value == null) return MISSING;
  const size = Math.abs(value);
  const text =
    size !== 0 && (size < 1e-4 || size >= 1e12)
      ? Number(value.toPrecision(digits)).toExponential()
      : (value || 0).toLocaleString("en", { maximumSignificantDigits: Math.max(digits, size.toFixed().length) });
  return text.replace(/^-/, "−");
}

/** A budget, a range or an option, as the user wrote it. */
export const exact = (value) => number(value, 12);

/** A value beside its limit, with enough digits that rounding cannot move it to the other side. */
export function against(value, limit, digits = 4) {
  if (value == null) return MISSING;
  const side = (each) => (Math.abs(each - limit) <= ROUNDING * Math.abs(limit) ? 0 : Math.sign(each - limit));
  while (digits < 12 && side(Number(value.toPrecision(digits))) !== side(value)) digits += 1;
  return number(value, digits);
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value);
export const interval = ([low, high]) => `${number(low)} to ${number(high)}`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Only certainty reads as 100%. */
export const percent = (share) => `${against(100 * share, 100, 3)}%`;

export function words(name) {
  const spaced = name.replaceAll("_", " ");
  return spaced[0].toUpperCase() + spaced.slice(1);
}

export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function duration({ started_at, finished_at }) {
  if (!started_at || !finished_at) return null;
  const seconds = (new Date(finished_at) - new Date(started_at)) / 1000;
  if (seconds < 120) return `${number(seconds, 2)} s`;
  return seconds < 7200 ? `${number(seconds / 60, 2)} min` : `${number(seconds / 3600, 2)} h`;
}

/** As in "dose at least 1 and at most 2". */
export function constraint({ signal, at_least, at_most }) {
  const sides = [at_least != null && `at least ${exact(at_least)}`, at_most != null && `at most ${exact(at_most)}`];
  return `${signal} ${sides.filter(Boolean).join(" and ")}`;
}

export function optionValue(value) {
  if (typeof value === "number" || value == null) return number(value, 6);
  return typeof value === "string" ? value : JSON.stringify(value);
}
