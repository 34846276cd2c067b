// A chart in SVG. A charting library would take longer to load than the rest of a page takes to appear.

import { el, fill, svg } from "../common/dom.js";
import { Axis, frame, roomAround, textWidth } from "./axes.js";
import { drawBudget, drawSeries, legend } from "./marks.js";
import { savePicture } from "./picture.js";
import { describe, pointAt } from "./pointing.js";

const MARGIN = { top: 8, right: 14, bottom: 40 };
const LEAST_DRAG_PIXELS = 8;

export class Chart {
  #axes;
  #zoom; // The reader's span of x. It outlasts new data.
  #dragFrom;
  #drawing = svg("svg");
  #tip = el("div.tip", { hidden: true });
  #selection = el("div.selection", { hidden: true });
  #reset = el("button.small", { type: "button", hidden: true, onclick: () => this.zoomTo() }, "Show all");

  constructor(description, size = "") {
    const onclick = () => savePicture(this.#drawing, "chart");
    const tools = el(
      "div.tools.row",
      this.#reset,
      el("button.small.picture", { type: "button", onclick }, "Save as PNG"),
    );
    this.node = el(
      `div.chart${size}`,
      { role: "group", "aria-label": description },
      this.#drawing,
      this.#selection,
      this.#tip,
      tools,
    );
    new ResizeObserver(() => this.#paint()).observe(this.node);
    for (const [name, handle] of Object.entries({
      pointerdown: (event) => this.#press(event),
      pointermove: (event) => this.#move(event),
      pointerup: (event) => this.#release(event),
      pointercancel: () => (this.#dragFrom = null),
      pointerleave: () => (this.#tip.hidden = true),
    }))
      this.#drawing.addEventListener(name, (event) => this.#axes && handle(event));
  }

  /**
   * `figure` is { x, y, series, budgets, showLegend, onPick }, where `x` and `y` are the options of an Axis and
   * `budgets` lists limits under an axis's name. A series has the lists `x` and `y`, and a `colour` with a
   * `line` or a `marker`, or else `shade`. Its `text` has some lines for each point. All text stays text.
   */
  draw(figure) {
    this.node.figure = { x: {}, y: {}, budgets: {}, ...figure };
    this.#paint();
  }

  zoomTo(span) {
    this.#zoom = span;
    this.#reset.hidden = !span;
    this.#paint();
  }

  #fit({ series, budgets, ...options }) {
    const [from, to] = this.#zoom ?? [-Infinity, Infinity];
    const axis = (name, span) => {
      const values = series.flatMap((each) =>
        each[name].filter((_, at) => each.x[at] >= from && each.x[at] <= to),
      );
      const include = this.#zoom ? [] : (budgets[name] ?? []).flatMap(roomAround);
      return new Axis(name, { ...options[name], ...(span && { span }) }, [...values, ...include]);
    };
    return { x: axis("x", this.#zoom), y: axis("y") };
  }

  #paint() {
    const { figure, clientWidth: width, clientHeight: height } = this.node;
    if (!figure || width === 0) return;
    const { x, y } = (this.#axes = this.#fit(figure));
    const named = figure.showLegend ? figure.series.filter((each) => each.name != null) : [];
    const { entries, height: legendHeight } = legend(named, width);
    y.place(height - MARGIN.bottom, MARGIN.top + legendHeight);
    const widest = Math.max(0, ...y.ticks().map(([, text]) => textWidth(text)));
    x.place(Math.ceil(widest) + (y.title ? 28 : 8), width - MARGIN.right);
    const area = {
      x: x.start,
      y: y.end,
      width: Math.max(x.end - x.start, 1),
      height: Math.max(y.start - y.end, 1),
    };
    const plot = svg(
      "svg.plot",
      { ...area, viewBox: Object.values(area).join(" ") },
      figure.series.map((each) => drawSeries(each, x, y)),
      Object.entries(figure.budgets).map(([axis, limits]) =>
        limits.map((limit) => drawBudget(axis, limit, x, y)),
      ),
    );
    this.#drawing.setAttribute("width", width);
    this.#drawing.setAttribute("height", height);
    fill(this.#drawing, frame(x, y), entries, plot);
  }

  #placeOf({ clientX, clientY }) {
    const { left, top } = this.node.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #press(event) {
    if (event.button !== 0) return;
    this.#dragFrom = this.#placeOf(event)[0];
    this.#drawing.setPointerCapture(event.pointerId);
    this.#move(event);
  }

  #move(event) {
    const [left, top] = this.#placeOf(event);
    const { figure, clientWidth } = this.node;
    const lines = describe(figure, this.#axes, [left, top]);
    fill(this.#tip, lines).hidden = lines.length === 0;
    this.#drawing.classList.toggle("picking", Boolean(figure.onPick) && lines.length > 0);
    const tipLeft = Math.max(0, Math.min(left + 12, clientWidth - this.#tip.offsetWidth));
    Object.assign(this.#tip.style, { left: `${tipLeft}px`, top: `${top + 16}px` });
    this.#selection.hidden = this.#dragFrom == null;
    const [start, width] = [Math.min(left, this.#dragFrom), Math.abs(left - this.#dragFrom)];
    Object.assign(this.#selection.style, { left: `${start}px`, width: `${width}px` });
  }

  #release(event) {
    const [place, from, { figure }] = [this.#placeOf(event), this.#dragFrom, this.node];
    this.#dragFrom = null;
    this.#selection.hidden = true;
    if (from == null) return;
    if (Math.abs(place[0] - from) >= LEAST_DRAG_PIXELS)
      return this.zoomTo(
        [from, place[0]].sort((one, other) => one - other).map((pixel) => this.#axes.x.value(pixel)),
      );
    const point = pointAt(figure, this.#axes, place);
    if (point) figure.onPick?.(point.at);
  }
}

/** A small chart under its title. */
export const captioned = (title, chart) => el("figure", el("figcaption", el("h3", title)), chart.node);
