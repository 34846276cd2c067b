// A part of the form that is a list, to which lines can be added.

import { byId, el, fill } from "../common/dom.js";

export class Lines {
  #lines = [];

  /** `make(value)` gives { controls, hint, read(path) } for one line. */
  constructor(name, make) {
    Object.assign(this, { name, make, area: byId(name).querySelector(".lines") });
    byId(name)
      .querySelector(".add")
      .addEventListener("click", () => {
        const line = this.#add();
        this.#announce();
        line.querySelector("input, select").focus();
      });
  }

  #announce() {
    this.area.dispatchEvent(new Event("change", { bubbles: true }));
  }

  set(values) {
    this.#lines = [];
    fill(this.area);
    for (const value of values) this.#add(value);
  }

  get length() {
    return this.#lines.length;
  }

  /** Each line is named as the API will name it, so that an error finds its place. */
  read() {
    return this.#lines.map(({ node, read }, at) => read((node.dataset.field = `${this.name}.${at}`)));
  }

  #add(value) {
    const { controls, hint, read } = this.make(value);
    const onclick = () => {
      this.#lines = this.#lines.filter((line) => line.node !== node);
      node.remove();
      byId(this.name).querySelector(".add").focus();
      this.#announce();
    };
    const node = el(
      "div.field.line",
      el("div.row", controls, el("button.quiet", { type: "button", onclick }, "Remove")),
      hint,
    );
    this.#lines.push({ node, read });
    this.area.append(node);
    return node;
  }
}
