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
      : (value || 0).toLocaleString("en", {
          maximumSignificantDigits: Math.max(digits, size.toFixed().length),
        });
  return text.replace(/^-/, "−");
}

/** A budget or a range, to as many digits as anyone types. */
export const exact = (value) => number(value, 7);

/** A value beside its limit, with enough digits that rounding cannot move it to the other side. */
export function against(value, limit, digits = 4) {
  if (value == null) return MISSING;
  const side = (each) => (Math.abs(each - limit) <= ROUNDING * Math.abs(limit) ? 0 : Math.sign(each - limit));
  while (digits < 12 && side(Number(value.toPrecision(digits))) !== side(value)) digits += 1;
  return number(value, digits);
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value, 3);
export const interval = ([low, high]) => `${number(low)} to ${number(high)}`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Only certainty reads as 100%, and only impossibility as 0%. */
export const percent = (share) => (share > 0 && share < 1e-4 ? "<0.01%" : `${against(100 * share, 100, 3)}%`);

export function words(name) {
  const spaced = name.replaceAll("_", " ");
  return spaced[0].toUpperCase() + spaced.slice(1);
}

export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function duration({ started_at, finished_at }) {
  if (!started_at || !finished_at) return null;
  const seconds = (new Date(finished_at) - new Date(started_at)) / 1000;
  if (seconds < 120) return `${number(seconds, 2)} s`;
  return seconds < 7200 ? `${number(seconds / 60, 2)} min` : `${number(seconds / 3600, 2)} h`;
}

/** As in "dose at least 1 and at most 2". */
export function constraint({ signal, at_least, at_most }) {
  const sides = [
    at_least != null && `at least ${exact(at_least)}`,
    at_most != null && `at most ${exact(at_most)}`,
  ];
  return `${signal} ${sides.filter(Boolean).join(" and ")}`;
}

/** A computed constraint in a few digits, rounded the way that keeps it possible to meet. */
export function loosely({ signal, at_least, at_most }) {
  const unit = (value) => 10 ** (Math.floor(Math.log10(Math.abs(value))) - 3);
  const rounded = (value, round) =>
    value && round(Number((value / unit(value)).toPrecision(12))) * unit(value);
  return constraint({
    signal,
    at_least: rounded(at_least, Math.floor),
    at_most: rounded(at_most, Math.ceil),
  });
}

export function optionValue(value) {
  if (typeof value === "number" || value == null) return number(value, 6);
  return typeof value === "string" ? value : JSON.stringify(value);
}
