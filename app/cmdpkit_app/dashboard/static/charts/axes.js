// From values to pixels, and the ticks, labels and grid of a chart's two axes.

import { svg } from "../common/dom.js";
import { number } from "../common/format.js";

const PIXELS_FOR_A_TICK = { x: 75, y: 28 };
const PADDING = 0.05;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `11.5px ${getComputedStyle(document.body).fontFamily}`;

export function textWidth(text) {
  return ruler.measureText(text).width;
}

/** The span to draw around a budget at the least, so that a rounding error never looks like a gap. */
export const roomAround = (limit) => [-1, 1].map((sign) => limit + sign * (0.1 * Math.abs(limit) || 1e-6));

function roundTicks(low, high, most) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

const label = (value) =>
  Math.abs(value) >= 1e4 && Math.abs(value) < 1e15
    ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 10 }).replace("-", "−")
    : number(value, 10);

export class Axis {
  /** `span` fixes its ends. Otherwise they take in `fit`, or else `values`. `ticks` are [value, label] pairs. */
  constructor(name, { title, log, span, fit, ticks, whole }, values) {
    Object.assign(this, { name, title, log, whole, given: ticks });
    const known = (span ?? fit ?? values).map((value) => this.#stretch(value)).filter(Number.isFinite);
    const low = known.reduce((one, other) => Math.min(one, other), known[0] ?? 0);
    const high = known.reduce((one, other) => Math.max(one, other), low);
    const isFlat = high - low <= 1e-8 * Math.abs(high);
    const room = isFlat ? 0.1 * Math.abs(high) || 1 : span ? 0 : PADDING * (high - low);
    [this.low, this.high] = [low - room, high + room];
  }

  #stretch(value) {
    return this.log && value != null ? Math.log10(value) : value;
  }

  /** Lay it between two pixels. */
  place(start, end) {
    Object.assign(this, { start, end });
  }

  /** Not finite for a value that cannot be drawn. */
  pixel(value) {
    const share = ((this.#stretch(value) ?? NaN) - this.low) / (this.high - this.low);
    return Math.round(10 * (this.start + share * (this.end - this.start))) / 10;
  }

  value(pixel) {
    const stretched = this.low + ((pixel - this.start) / (this.end - this.start)) * (this.high - this.low);
    return this.log ? 10 ** stretched : stretched;
  }

  /** Every n-th of the given ticks, with n as small as lets no labels touch. */
  #thinned(spacing) {
    const sizes = this.given.map(([, text]) => (this.name === "x" ? textWidth(text) + 10 : 14));
    const touch = (every) => (size, at) => at % every === 0 && size + sizes[at + every] > 2 * every * spacing;
    let every = 1;
    while (sizes.some(touch(every))) every += 1;
    return this.given.filter((_, at) => at % every === 0);
  }

  ticks() {
    const length = Math.abs(this.end - this.start);
    if (this.given) return this.#thinned(length / this.given.length);
    const most = Math.max(4, length / PIXELS_FOR_A_TICK[this.name]);
    const values =
      this.log && this.high - this.low >= 2
        ? roundTicks(this.low, this.high, most)
            .filter(Number.isInteger)
            .map((power) => 10 ** power)
        : roundTicks(...[this.start, this.end].map((pixel) => this.value(pixel)), most);
    return values
      .filter((value) => !this.whole || Number.isInteger(value))
      .map((value) => [value, label(value)]);
  }
}

export function frame(x, y) {
  const middle = (axis) => (axis.start + axis.end) / 2;
  const line = (kind, d) => svg(`path.${kind}`, { d });
  return [
    x
      .ticks()
      .map(([value, text]) => [
        !x.given && line("grid", `M${x.pixel(value)} ${y.start}V${y.end}`),
        svg("text.middle.x-tick", { x: x.pixel(value), y: y.start + 16 }, text),
      ]),
    y
      .ticks()
      .map(([value, text]) => [
        !y.given && line("grid", `M${x.start} ${y.pixel(value)}H${x.end}`),
        svg("text.end", { x: x.start - 6, y: y.pixel(value) + 4 }, text),
      ]),
    line("axis", `M${x.start} ${y.start}H${x.end}`),
    svg("text.middle.x-title", { x: middle(x), y: y.start + 34 }, x.title),
    svg("text.middle", { transform: `translate(11 ${middle(y)}) rotate(-90)` }, y.title),
  ];
}
