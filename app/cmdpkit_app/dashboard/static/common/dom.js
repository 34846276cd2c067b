// Building the page. A string always becomes a text node, so no label is ever read as HTML.

import { withRoot } from "./root.js";

export const byId = (id) => document.getElementById(id);

const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = create(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name === "href" && value) node.setAttribute(name, withRoot(value));
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

/** An element, as in el("a.button", { href }, "Open"). Children that are null or false are left out. */
export const el = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of shown(children)) node.append(child);
  return node;
}

/** Hand the reader a file that the page has made. */
export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const pair = (...cards) => el("div.columns", cards);

/** In place of a page whose subject is not there. */
export function showMissing(title, back = ["/", "See all jobs"]) {
  const about = el("p", "It may have been deleted, or the link may be wrong.");
  document.title = `${title} · cmdpkit`;
  fill(
    byId("page"),
    el("div.card.empty", el("h1", title), about, el("a.button", { href: back[0] }, back[1])),
  );
}

export const card = (title, about, ...children) =>
  el(
    "section.card.stack",
    { "aria-label": title },
    el("header", el("h2", title), about && el("p", about)),
    children,
  );

/** Set controls beside a card's title. */
export function withControls(section, ...controls) {
  const header = section.querySelector("header");
  fill(header, el("div", [...header.children]), el("div.row", controls)).classList.add("spread");
  return section;
}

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
