// A policy over labelled states, as a table.

import { get } from "../common/api.js";
import { el, table } from "../common/dom.js";
import { percent } from "../common/format.js";
import { isRules } from "./rules.js";

export const PAGE_ROWS = 200;
export const HOW_TO_USE =
  "Where several actions are listed, draw one at random with these chances. The verdict is not about any other way of choosing.";

/** The first page of a table's first step, or all of a policy's rules. */
export async function firstPage(job, which) {
  const path = `/v1/jobs/${job.id}/policy`;
  const page = await get(path, { which, limit: PAGE_ROWS, step: 0 });
  return isRules(page.rows) && page.next_cursor ? get(path, { which }) : page;
}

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

export const byState = (rows) => [...Map.groupBy(rows, (row) => row.state)];
export const policyTable = (rows) => el("div.policy", table(COLUMNS, byState(rows)));
