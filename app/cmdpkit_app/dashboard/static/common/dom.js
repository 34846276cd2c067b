// Building the page. A string always becomes a text node, so no label is ever read as HTML.

import { withRoot } from "./root.js";

export const byId = (id) => document.getElementById(id);

const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An element, as in el("a.button", { href }, "Open"). Children that are null or false are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name === "href" && value) node.setAttribute(name, withRoot(value));
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...shown(children));
  return node;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", withRoot(`/static/icons.svg#${name}`));
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  return fill(svg, use);
}

export const card = (title, about, ...children) =>
  el(
    "section.card.stack",
    { "aria-label": title },
    el("header", el("h2", title), about && el("p", about)),
    children,
  );

export const bullets = (items) =>
  items?.length > 0 &&
  el(
    "ul",
    items.map((item) => el("li", item)),
  );

export const facts = (pairs) =>
  el(
    "dl.facts",
    pairs.filter(([, value]) => value != null).map(([name, value]) => [el("dt", name), el("dd", value)]),
  );

/** Each column is { title, cell(row), number }. The first one heads its row. */
export function table(columns, rows) {
  const kind = (column) => (column.number ? ".number" : "");
  const cell = (row) => (column, at) =>
    at ? el(`td${kind(column)}`, column.cell(row)) : el("th", { scope: "row" }, column.cell(row));
  const head = el(
    "tr",
    columns.map((column) => el(`th${kind(column)}`, { scope: "col" }, column.title)),
  );
  const body = rows.map((row) => el("tr", columns.map(cell(row))));
  return el("div.scroll.tall", { tabindex: 0 }, el("table", el("thead", head), el("tbody", body)));
}

/** The first few items, drawn, and the others only when they are asked for. */
export function firstFew(items, few, draw) {
  const rest = items.slice(few);
  const expand = ({ target }) => target.replaceWith(...rest.map(draw));
  const more =
    rest.length > 0 && el("button", { type: "button", onclick: expand }, `Show ${rest.length} more`);
  return [items.slice(0, few).map(draw), more];
}
