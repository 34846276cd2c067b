// What is in use: the policies on trial, and the live learners.

import { address, find, get } from "../common/api.js";
import { byId, el, fill, table } from "../common/dom.js";
import { constraint, MISSING, number, when, words } from "../common/format.js";
import { badge, jobName, reported, shortId, VERDICTS } from "../common/jobs.js";
import { Pager } from "../common/pager.js";
import { IDLE_MS, poll } from "../common/polling.js";

const PAGE_SIZE = 10;

const named = (href, name, resource) => [
  el("a", { href }, name),
  " ",
  el("code.muted.nowrap", shortId(resource)),
];

const spend = (report) =>
  el("div", el("strong", reported(report.value, report)), el("span.muted", ` against ${constraint(report)}`));

const policyCell = ({ job_id: id, which, ...item }) => [
  named(address(`/jobs/${id}/trial`, { which }), jobName(item), { id }),
  which && el("div.hint", words(which)),
];

const TRIALS = [
  { title: "Policy", cell: policyCell },
  { title: "Verdict", cell: ({ trial }) => badge(VERDICTS[trial.verdict]) },
  { title: "Spend so far", cell: ({ trial }) => trial.certificate.constraints.slice(0, 3).map(spend) },
  { title: "Episodes", number: true, cell: ({ trial }) => number(trial.episodes) },
  {
    title: "Last heard from",
    number: true,
    cell: ({ trial }) => (trial.history.length ? when(trial.history.at(-1).time) : MISSING),
  },
];

const LEARNERS = [
  {
    title: "Problem",
    cell: (learner) => named(`/learners/${learner.id}`, learner.name ?? "Unnamed problem", learner),
  },
  { title: "Episodes", number: true, cell: (learner) => number(learner.episodes) },
  { title: "Steps", number: true, cell: (learner) => number(learner.steps) },
  { title: "Started", number: true, cell: (learner) => when(learner.created_at) },
];

async function withTrial(item) {
  const trial = await find(`/v1/jobs/${item.job_id}/trial`, { which: item.which, max_points: 1 });
  return trial && { ...item, trial };
}

const withName = async (learner) => ({
  ...learner,
  name: (await find(`/v1/problems/${learner.problem_id}`))?.name,
});

/** Keep one of the page's lists current. `complete` adds to an item what its row needs. */
function watch(id, path, complete, columns) {
  const [listing, empty] = [".listing", ".empty"].map((selector) => byId(id).querySelector(selector));
  const pager = new Pager(refresh, ["Newer", "Older"]);
  let shown;

  async function refresh() {
    const { cursor } = pager;
    const { items, next_cursor } = await get(path, { limit: PAGE_SIZE, cursor });
    const rows = (await Promise.all(items.map(complete))).filter(Boolean);
    if (cursor !== pager.cursor) return IDLE_MS;
    // Drawing the same rows again would take the reader's focus.
    if (shown !== (shown = JSON.stringify(rows))) fill(listing, rows.length > 0 && table(columns, rows));
    empty.hidden = rows.length > 0;
    pager.show(next_cursor);
    return IDLE_MS;
  }

  byId(id).append(pager.node);
  return poll(refresh);
}

export const start = () =>
  Promise.all([
    watch("trials", "/v1/trials", withTrial, TRIALS),
    watch("learners", "/v1/learners", withName, LEARNERS),
  ]);
