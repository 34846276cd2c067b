// Several jobs side by side, named by `?jobs=ID,ID`.

import { Chart } from "../charts/chart.js";
import { CurveFeed } from "../charts/curve-feed.js";
import { find } from "../common/api.js";
import { byId, el, fill } from "../common/dom.js";
import { count } from "../common/format.js";
import { offer } from "../common/forms.js";
import { inputsOf, isFinished, jobName, shortId } from "../common/jobs.js";
import { IDLE_MS, poll } from "../common/polling.js";
import { summary } from "./summary.js";
import { tradeOff } from "./trade-off.js";

const MOST_JOBS = 8;
const PAUSE_MS = 1000;

const asked = [...new Set(new URLSearchParams(location.search).get("jobs")?.split(",").filter(Boolean))];
const all = asked.slice(0, MOST_JOBS).map((id, index) => {
  const path = `/v1/jobs/${encodeURIComponent(id)}`;
  return { path, index, feed: new CurveFeed(path) };
});
const charts = {
  "trade-off": new Chart("The objectives and budgets of the table above", ".large"),
  curves: new Chart("The chosen curve of each job", ".large"),
};
let shownStates;

/** A policy's id is that of an upload, or of the job that returned it. */
async function policyName(id) {
  const upload = await find(`/v1/policies/${id}`);
  const job = !upload && (await find(`/v1/jobs/${id}`));
  return job ? `From the job ${jobName(job)}` : upload?.name;
}

async function update(entry) {
  if (entry.job === null) return;
  const job = (entry.job = await find(entry.path));
  if (!job || entry.complete) return;
  entry.name = `${job.algorithm} ${shortId(job)}`;
  if (!("problem" in entry))
    Object.assign(entry, await inputsOf(job), { judged: job.policy_id && (await policyName(job.policy_id)) });
  await entry.feed.refresh(job.attempt);
  entry.complete = isFinished(job);
}

/** Show a chart's section if there is anything to choose from, and draw it now and on each choice. */
function showChart(id, names, figureOf) {
  const [choices, select] = [[...new Set(names)], byId(id).querySelector("select")];
  byId(id).hidden = choices.length === 0;
  if (choices.length !== select.length)
    offer(
      select,
      choices.map((name) => [name]),
      select.value || "objective",
    );
  const paint = () => charts[id].draw(figureOf(select.value));
  select.onchange = () => (charts[id].zoomTo(null), paint());
  if (choices.length) paint();
}

function showSummary(entries) {
  const missing = all.length - entries.length;
  const notices = [
    asked.length > MOST_JOBS && `Only the first ${MOST_JOBS} of ${asked.length} jobs are shown.`,
    missing > 0 && `${count(missing, "job")} in this link cannot be found, and may have been deleted.`,
  ];
  const nothing = el(
    "div.card.empty",
    el("h2", "Nothing to compare"),
    el("p", "Tick two or more jobs in the list."),
    el("a.button", { href: "/" }, "See all jobs"),
  );
  fill(
    byId("summary"),
    notices.map((text) => text && el("p.notice.unsure", text)),
    entries.length ? summary(entries) : nothing,
  );
}

async function refresh() {
  const wereComplete = all.every((entry) => entry.complete || entry.job === null);
  await Promise.all(all.map(update));
  const [entries, states] = [all.filter(({ job }) => job), String(all.map(({ job }) => job?.state))];
  if (wereComplete && states === shownStates) return IDLE_MS;
  if (states !== shownStates) showSummary(entries);
  shownStates = states;
  const scored = entries.filter(({ job }) => job.policy_rows != null);
  const signals = scored.flatMap(({ job }) => job.result.certificate.constraints.map((each) => each.signal));
  showChart("trade-off", signals, (signal) => tradeOff(scored, signal));
  showChart(
    "curves",
    entries.flatMap(({ feed }) => feed.measures),
    (measure) => ({
      x: { title: "iteration", whole: true },
      series: entries.map(({ feed, name, index }) => feed.series(measure, name, index)),
      showLegend: true,
    }),
  );
  return PAUSE_MS;
}

export function start() {
  for (const [id, chart] of Object.entries(charts)) byId(id).querySelector("header").after(chart.node);
  return poll(refresh);
}
