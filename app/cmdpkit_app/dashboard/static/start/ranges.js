// A least and a greatest value for each of some signals. What was typed is kept while a signal is out of use.

import { byId, el, fill } from "../common/dom.js";
import { isBlank, numberIn, numberInput } from "../common/numbers.js";

export class Ranges {
  #lines = new Map();
  #shown = [];

  /** `name` is the spec's field, and `describe(signal)` ends the label of each input. */
  constructor(name, describe) {
    Object.assign(this, { name, describe, area: byId(name).querySelector(".lines") });
  }

  set(ranges = {}) {
    this.#lines = new Map(
      Object.entries(ranges).map(([signal, range]) => [signal, this.#line(signal, range)]),
    );
    this.loaded = Object.keys(ranges);
  }

  /** Those that were `set` stay on show too, since they are a part of the question. */
  show(signals, hintFor = () => null) {
    this.#shown = [...new Set([...signals, ...(this.loaded ?? [])])].filter(Boolean);
    for (const signal of this.#shown) {
      if (!this.#lines.has(signal)) this.#lines.set(signal, this.#line(signal));
      fill(this.#lines.get(signal).hint, hintFor(signal));
    }
    const [{ area }, nodes] = [this, this.#shown.map((signal) => this.#lines.get(signal).node)];
    if (nodes.length !== area.children.length || nodes.some((node, at) => node !== area.children[at]))
      fill(area, nodes);
  }

  has(signal) {
    return this.#shown.includes(signal) && !this.#lines.get(signal).inputs.every(isBlank);
  }

  /** Undefined if none is given. */
  read() {
    const read = (signal) =>
      this.#lines.get(signal).inputs.map((input) => numberIn(input, `${this.name}.${signal}`));
    const given = this.#shown.filter((signal) => this.has(signal));
    return given.length ? Object.fromEntries(given.map((signal) => [signal, read(signal)])) : undefined;
  }

  #line(signal, [least, most] = []) {
    const inputs = [
      numberInput(`Least ${this.describe(signal)}`, least),
      numberInput(`Most ${this.describe(signal)}`, most),
    ];
    const hint = el("p.hint");
    const row = el("div.row", el("span.signal", signal), el("span.row", "from", inputs[0], "to", inputs[1]));
    return {
      inputs,
      hint,
      node: el("div.field.line", { "data-field": `${this.name}.${signal}` }, row, hint),
    };
  }
}
