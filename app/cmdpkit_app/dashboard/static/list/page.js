// The list of jobs. Its filters and its page live in the address, so that a view can be shared.

import { address, find } from "../common/api.js";
import { byId } from "../common/dom.js";
import { isFinished } from "../common/jobs.js";
import { Pager } from "../common/pager.js";
import { IDLE_MS, poll } from "../common/polling.js";
import { withRoot } from "../common/root.js";
import { showRows } from "./rows.js";

const PAGE_SIZE = 25;
const BUSY_MS = 700;
const TYPING_MS = 200;

const form = byId("filters");
const ticked = new Set();
// They stay in a view that they no longer match, so that no other row slides under the pointer.
const cancelledHere = new Map();
const pager = new Pager(() => showView("pushState"), ["Newer", "Older"]);
let newestRequest = 0;
let typing;

function filters() {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
}

function withCancelled(items) {
  const kept = [...cancelledHere.values()].filter((job) => !items.some(({ id }) => id === job.id));
  const age = (job) => -new Date(job.created_at);
  return kept.length ? [...items, ...kept].sort((one, other) => age(one) - age(other)) : items;
}

async function refresh() {
  const request = ++newestRequest;
  const { verdict: finding, ...others } = filters();
  const page = await find("/v1/jobs", { finding, ...others, limit: PAGE_SIZE, cursor: pager.cursor });
  if (request !== newestRequest) return BUSY_MS;
  const items = withCancelled(page?.items ?? []);
  const narrowed = Object.values(filters()).some(Boolean) || pager.page > 1;
  byId("loading").hidden = true;
  byId("clear").hidden = !narrowed;
  byId("jobs").hidden = items.length === 0;
  byId("no-jobs").hidden = items.length > 0 || narrowed;
  byId("no-match").hidden = items.length > 0 || !narrowed;
  showRows(byId("rows"), items, { ticked, onTick: showTicked, onCancel });
  pager.show(page?.next_cursor);
  return items.every(isFinished) ? IDLE_MS : BUSY_MS;
}

function onCancel(job) {
  cancelledHere.set(job.id, job);
  return refresh();
}

function showTicked() {
  byId("compare").disabled = ticked.size < 2;
  byId("ticked").textContent = ticked.size < 2 ? "Tick two or more jobs" : `${ticked.size} ticked`;
}

function showView(recording) {
  history[recording](null, "", withRoot(address("/", { ...filters(), pages: pager.trail.join("-") })));
  cancelledHere.clear();
  return refresh();
}

/** Whatever else the address holds is left alone, and so is a choice that is not on offer. */
function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const control of form.elements) {
    control.value = query.get(control.name) ?? "";
    if (control.selectedIndex === -1) control.value = "";
  }
  pager.trail = query.get("pages")?.match(/\d+/g) ?? [];
  cancelledHere.clear();
}

function onFilter({ target }) {
  clearTimeout(typing);
  pager.trail = [];
  typing = setTimeout(showView, target.type === "search" ? TYPING_MS : 0, "replaceState");
}

export function start() {
  readAddress();
  window.addEventListener("popstate", () => (readAddress(), refresh()));
  form.addEventListener("input", onFilter);
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("compare").addEventListener("click", () => location.assign(withRoot(`/compare?jobs=${[...ticked]}`)));
  byId("listing").append(pager.node);
  showTicked();
  return poll(refresh);
}
