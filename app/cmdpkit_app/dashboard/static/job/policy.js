// The policy, a page at a time, as a table and a heat map. The service does the searching.

import { get } from "../common/api.js";
import { chartArea } from "../common/charts.js";
import { card, el, fill, table } from "../common/dom.js";
import { count, number, percent } from "../common/format.js";
import { badge, VERDICTS } from "../common/jobs.js";
import { Pager } from "../common/pager.js";
import { drawHeatMap } from "./heat-map.js";

const PAGE_ROWS = 200;
const TYPING_MS = 150;

const chance = ({ action, probability }) =>
  el(
    "div.chance",
    el("span", action),
    el("progress", { value: probability, "aria-hidden": "true" }),
    el("span.number", percent(probability)),
  );

const COLUMNS = [
  { title: "State", cell: ([state]) => state },
  {
    title: "Action, and how often to take it",
    cell: ([, rows]) => rows.toSorted((one, other) => other.probability - one.probability).map(chance),
  },
];

function rounded({ objective, certificate }) {
  const text = `Taking only the likeliest action in each state is a different policy, with ${objective.signal} ${number(objective.value)}: `;
  return el("p.notice.plain", text, badge(VERDICTS[certificate.verdict]));
}

export function policyCard({ job, problem }) {
  if (job.policy_rows == null) return null;
  const horizon = problem?.criterion.horizon;
  const search = el("input", {
    type: "search",
    placeholder: "Search the states",
    "aria-label": "Search the states",
  });
  const step = el("input", { type: "number", min: 0, max: horizon && horizon - 1, value: 0, required: true });
  const stepField = el("label.row", { hidden: true }, "Step", step);
  const [listing, heatMap] = [
    el("div"),
    chartArea("The policy as a heat map of the table's probabilities", ".large"),
  ];
  const pager = new Pager(load);
  let newestRequest = 0;
  let typing;

  async function load() {
    if (!step.reportValidity()) return;
    const request = ++newestRequest;
    const query = { limit: PAGE_ROWS, cursor: pager.cursor, search: search.value.trim(), step: step.value };
    const { rows, total, next_cursor } = await get(`/v1/jobs/${job.id}/policy`, query);
    if (request !== newestRequest) return;
    if (rows[0]?.step != null) stepField.hidden = false;
    const byState = [...Map.groupBy(rows, (row) => row.state)];
    fill(
      listing,
      rows.length ? table(COLUMNS, byState) : el("p.muted", { role: "status" }, "No state matches."),
    );
    pager.show(next_cursor, `Page ${pager.page}: ${number(rows.length)} of ${count(total, "row")}`);
    heatMap.hidden = rows.length === 0;
    if (rows.length) await drawHeatMap(heatMap, byState);
  }

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(() => load(pager.reset()), TYPING_MS);
  }

  load();
  return card(
    "Policy",
    "Where a state has several actions, draw one at random with these chances. The verdict is not about any other way of choosing.",
    el("div.row", { oninput }, search, stepField),
    el("div.chart-and-table.policy", listing, heatMap),
    pager.node,
    job.result.rounded && rounded(job.result.rounded),
  );
}
