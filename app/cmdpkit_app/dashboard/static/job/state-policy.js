// A policy over labelled states, a page at a time, as a table and a heat map. The service does the searching.

import { Chart } from "../charts/chart.js";
import { get } from "../common/api.js";
import { el, fill } from "../common/dom.js";
import { count, number } from "../common/format.js";
import { Pager } from "../common/pager.js";
import { PAGE_ROWS, policyTable } from "../result/policy-table.js";
import { drawHeatMap } from "./heat-map.js";

const TYPING_MS = 150;

export function statePolicy({ job, problem }, which, first) {
  const search = el("input", {
    type: "search",
    placeholder: "Search the states",
    "aria-label": "Search the states",
  });
  const step = el("input.numeric", {
    value: 0,
    required: true,
    pattern: "[0-9]{1,9}",
    title: "A whole number",
  });
  const listing = el("div");
  const heatMap = new Chart("The policy as a heat map of the table's probabilities", ".large");
  const pager = new Pager(load);
  let newestRequest = 0;
  let typing;

  function show({ rows, total, next_cursor }) {
    fill(listing, rows.length ? policyTable(rows) : el("p.muted", { role: "status" }, "Nothing matches."));
    pager.show(next_cursor, `Page ${pager.page}: ${number(rows.length)} of ${count(total, "row")}`);
    heatMap.node.hidden = rows.length === 0;
    if (rows.length) drawHeatMap(heatMap, rows);
  }

  async function load() {
    if (!step.reportValidity()) return;
    const request = ++newestRequest;
    const query = {
      which,
      limit: PAGE_ROWS,
      cursor: pager.cursor,
      search: search.value.trim(),
      step: step.value,
    };
    const page = await get(`/v1/jobs/${job.id}/policy`, query);
    if (request === newestRequest) show(page);
  }

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(() => load((pager.trail = [])), TYPING_MS);
  }

  show(first);
  const horizon = problem?.criterion.horizon;
  const stepField = el("label.row", "Step", step, horizon && el("span.hint", `0 to ${number(horizon - 1)}`));
  return [
    el("div.row", { oninput }, search, first.rows[0]?.step != null && horizon !== 1 && stepField),
    el("div.chart-and-table", listing, heatMap.node),
    pager.node,
  ];
}
