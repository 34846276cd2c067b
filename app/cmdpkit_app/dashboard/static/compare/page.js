// Several jobs side by side, named by `?jobs=ID,ID`.

import { get } from "../common/api.js";
import { draw } from "../common/charts.js";
import { CurveFeed } from "../common/curve-feed.js";
import { byId, el, fill } from "../common/dom.js";
import { offer } from "../common/forms.js";
import { isFinished, shortId } from "../common/jobs.js";
import { poll } from "../common/polling.js";
import { summary } from "./summary.js";
import { drawTradeOff } from "./trade-off.js";

const MOST_JOBS = 8;
const PAUSE_MS = 1000;

const asked = [...new Set(new URLSearchParams(location.search).get("jobs")?.split(",").filter(Boolean))];
const entries = asked.slice(0, MOST_JOBS).map((id, series) => ({ id, series, feed: new CurveFeed() }));
let shownStates;

async function update(entry) {
  if (entry.complete) return;
  entry.job = await get(`/v1/jobs/${encodeURIComponent(entry.id)}`);
  entry.name = `${entry.job.algorithm} ${shortId(entry.job)}`;
  await entry.feed.refresh(entry.job);
  entry.complete = isFinished(entry.job);
}

function drawCurves() {
  const measure = byId("measure").value;
  const traces = entries.map(({ feed, name, series }) => feed.trace(measure, name, series));
  const layout = { xaxis: { title: "iteration" }, showlegend: true, uirevision: measure };
  return draw(byId("curves-chart"), traces, layout);
}

/** Show a chart's section if there is anything to choose from, and draw it now and on each choice. */
function showChart(section, select, names, paint) {
  const choices = [...new Set(names)];
  section.hidden = choices.length === 0;
  if (choices.length !== select.length)
    offer(
      select,
      choices.map((name) => [name]),
      select.value || "objective",
    );
  select.onchange = paint;
  if (choices.length) paint();
}

async function refresh() {
  await Promise.all(entries.map(update));
  const states = String(entries.map(({ job }) => job.state));
  if (states !== shownStates) {
    const cut =
      asked.length > MOST_JOBS &&
      el("p.notice.unsure", `Only the first ${MOST_JOBS} of ${asked.length} jobs are shown.`);
    fill(byId("summary"), cut, summary(entries));
  }
  shownStates = states;
  const scored = entries.filter(({ job }) => job.policy_rows != null);
  const signals = scored.flatMap(({ job }) => job.result.certificate.constraints.map((each) => each.signal));
  showChart(byId("trade-off"), byId("signal"), signals, () =>
    drawTradeOff(byId("trade-off-chart"), scored, byId("signal").value),
  );
  showChart(
    byId("curves"),
    byId("measure"),
    entries.flatMap(({ feed }) => feed.measures),
    drawCurves,
  );
  return entries.every((entry) => entry.complete) ? null : PAUSE_MS;
}

export async function start() {
  try {
    if (entries.length) return await poll(refresh);
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  const about = el("p", "A job in this link is missing, or none was named. Tick two or more in the list.");
  fill(
    byId("summary"),
    el(
      "div.card.empty",
      el("h2", "Nothing to compare"),
      about,
      el("a.button", { href: "/" }, "See all jobs"),
    ),
  );
}
