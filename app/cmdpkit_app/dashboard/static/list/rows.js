// The table's rows. They are changed in place, so that polling takes no one's focus or selection.

import { el, fill } from "../common/dom.js";
import { duration, MISSING, number, when } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { badge, cancelJob, finding, isFinished, jobLink, jobName, shortId, STATES } from "../common/jobs.js";

let rows = new Map();

function createRow(job, { ticked, onTick, onCancel }) {
  const name = `${jobName(job)} ${shortId(job)}`;
  const onchange = ({ target }) => onTick(target.checked ? ticked.add(job.id) : ticked.delete(job.id));
  const tick = el("input", {
    type: "checkbox",
    "aria-label": `Compare ${name}`,
    checked: ticked.has(job.id),
    onchange,
  });
  const cancel = actionButton(".small", "Cancel", () => cancelJob(job).then(onCancel), {
    "aria-label": `Cancel ${name}`,
  });
  const progress = el("progress", { "aria-label": "Progress" });
  const [state, verdict, objective, took] = [
    "td",
    "td.wide-only",
    "td.number.wide-only",
    "td.number.muted.timing",
  ].map((cell) => el(cell));
  const node = el(
    "tr",
    el("td", tick),
    el("th", { scope: "row" }, jobLink(job), " ", el("code.muted.nowrap", shortId(job))),
    el("td.nowrap.wide-only", job.algorithm),
    state,
    verdict,
    objective,
    el("td.muted.nowrap.timing", when(job.created_at)),
    took,
  );

  function update(now) {
    progress.value = now.progress;
    if (now.state === node.dataset.state) return;
    node.dataset.state = now.state;
    const status = badge(STATES[now.state], "");
    const value = now.objective?.value;
    if (now.verdict) fill(state, el("span.wide-only", status), el("span.narrow-only", badge(finding(now))));
    else
      fill(
        state,
        el("div.row", el("div", status, now.state === "running" && progress), !isFinished(now) && cancel),
      );
    fill(verdict, now.verdict ? badge(finding(now)) : MISSING);
    fill(objective, value != null && el("span.muted.small", now.objective.signal, " "), number(value));
    fill(took, duration(now) ?? MISSING);
  }
  return { node, update };
}

export function showRows(body, jobs, handlers) {
  const before = rows;
  rows = new Map(jobs.map((job) => [job.id, before.get(job.id) ?? createRow(job, handlers)]));
  for (const [id, { node }] of before) if (!rows.has(id)) node.remove();
  jobs.forEach((job, at) => {
    const { node, update } = rows.get(job.id);
    update(job);
    if (body.children[at] !== node) body.insertBefore(node, body.children[at] ?? null);
  });
}
