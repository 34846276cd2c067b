// Numbers, times and the API's names, in words.

export const MISSING = "–";
const TYPED_DIGITS = 9;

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

/** A budget or a range, with every digit that was typed. */
export const exact = (value) => number(value, 15);

/** A value beside its limit, with enough digits that rounding cannot move it to the other side. */
export function against(value, limit, digits = 4) {
  if (value == null) return MISSING;
  const side = (each) => Math.sign(each - limit);
  while (digits < 15 && side(Number(value.toPrecision(digits))) !== side(value)) digits += 1;
  return number(value, digits);
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value, 3);
export const interval = ([low, high]) => `${number(low)} to ${number(high)}`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Only certainty reads as 100%, and only impossibility as 0%. */
export function percent(share) {
  if (share == null) return MISSING;
  return share > 0 && share < 1e-4 ? "<0.01%" : `${against(Number((100 * share).toPrecision(12)), 100, 3)}%`;
}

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

/** A number, "logged", or a share of the logged behaviour's value. */
function limit(value) {
  if (typeof value === "number") return exact(value);
  const share = value.logged ?? 1;
  return `${share === 1 ? "" : `${exact(share)} × `}the logged behaviour's`;
}

/** As in "dose at least 1 and at most 2". In a report, `logged` says that the limit is only an estimate. */
export function constraint({ signal, logged, ...sides }) {
  const side = (name) => `${name.replace("_", " ")} ${limit(logged ? { logged } : sides[name])}`;
  const given = ["at_least", "at_most"].filter((name) => sides[name] != null);
  return `${signal} ${given.map(side).join(" and ")}`;
}

/** A computed limit in a few digits, rounded the way that keeps it possible to meet. A typed one stays. */
export function looseLimit(value, side, digits = 4) {
  if (value == null || Number(value.toPrecision(TYPED_DIGITS)) === value) return value;
  const unit = 10 ** (Math.floor(Math.log10(Math.abs(value))) + 1 - digits);
  const round = side === "at_most" ? Math.ceil : Math.floor;
  return Number((round(Number((value / unit).toPrecision(12))) * unit).toPrecision(digits));
}

export const loosened = ({ signal, at_least, at_most }) => ({
  signal,
  at_least: looseLimit(at_least, "at_least"),
  at_most: looseLimit(at_most, "at_most"),
});

export const criterion = ({ type, gamma, horizon }) =>
  ({
    discounted: "Sum",
    finite_horizon: horizon === 1 ? "A single decision" : `Sum over ${count(horizon, "step")}`,
    total: "Sum until the episode ends",
    average: "Long-run mean per step",
  })[type] + (gamma == null ? "" : `, discounted by ${exact(gamma)} a step`);

export function optionValue(value) {
  if (typeof value === "number" || value == null) return number(value, 6);
  return typeof value === "string" ? value : JSON.stringify(value);
}
