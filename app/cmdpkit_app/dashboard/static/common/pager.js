// Back and forth through a list that the API pages by cursor.

import { el } from "./dom.js";

export class Pager {
  /** The cursor of each page after the first, up to the one on show. */
  trail = [];
  #next = null;

  constructor(onTurn, [back, forth] = ["Previous", "Next"]) {
    const button = (label, move) =>
      el("button.small", { type: "button", onclick: () => (move(), onTurn()) }, label);
    this.back = button(back, () => this.trail.pop());
    this.forth = button(forth, () => this.cursor === this.#next || this.trail.push(this.#next));
    this.status = el("span.muted.small", { role: "status" });
    this.node = el("div.pager.spread", { hidden: true }, this.status, el("div.row", this.back, this.forth));
  }

  get cursor() {
    return this.trail.at(-1) ?? null;
  }

  get page() {
    return this.trail.length + 1;
  }

  show(nextCursor, status = `Page ${this.page}`) {
    this.#next = nextCursor;
    this.back.disabled = this.page === 1;
    this.forth.disabled = nextCursor == null;
    this.node.hidden = this.back.disabled && this.forth.disabled;
    if (this.status.textContent !== status) this.status.textContent = status;
  }
}
