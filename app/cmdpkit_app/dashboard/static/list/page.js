// The list of jobs. Its filters live in the address, so that a view can be shared.

import { address, get } from "../common/api.js";
import { byId } from "../common/dom.js";
import { isFinished } from "../common/jobs.js";
import { Pager } from "../common/pager.js";
import { poll } from "../common/polling.js";
import { withRoot } from "../common/root.js";
import { showRows } from "./rows.js";

const PAGE_SIZE = 25;
const [BUSY_MS, IDLE_MS] = [700, 3000];

const filters = Object.fromEntries(new URLSearchParams(location.search));
const ticked = new Set();
const pager = new Pager(refresh, ["Newer", "Older"]);
let newestRequest = 0;

async function refresh() {
  const request = ++newestRequest;
  const { items, next_cursor } = await get("/v1/jobs", {
    ...filters,
    limit: PAGE_SIZE,
    cursor: pager.cursor,
  });
  if (request !== newestRequest) return BUSY_MS;
  const narrowed = Object.values(filters).some(Boolean);
  byId("loading").hidden = true;
  byId("clear").hidden = !narrowed;
  byId("jobs").hidden = items.length === 0;
  byId("no-jobs").hidden = items.length > 0 || narrowed;
  byId("no-match").hidden = items.length > 0 || !narrowed;
  showRows(byId("rows"), items, { ticked, onTick: showTicked, onCancel: refresh });
  pager.show(next_cursor, `Page ${pager.page}`);
  return items.every(isFinished) ? IDLE_MS : BUSY_MS;
}

function showTicked() {
  byId("compare").disabled = ticked.size < 2;
  byId("ticked").textContent = ticked.size < 2 ? "Tick two or more jobs" : `${ticked.size} ticked`;
}

export function start() {
  for (const select of byId("filters").elements) select.value = filters[select.name] ?? "";
  byId("filters").addEventListener("change", ({ target }) => {
    filters[target.name] = target.value;
    history.replaceState(null, "", withRoot(address("/", filters)));
    pager.reset();
    refresh();
  });
  byId("compare").addEventListener("click", () => location.assign(withRoot(`/compare?jobs=${[...ticked]}`)));
  byId("listing").append(pager.node);
  showTicked();
  return poll(refresh);
}
