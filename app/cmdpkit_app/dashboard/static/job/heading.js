// The top of a job's page: its name, what can be done to it, and the verdict.

import { remove } from "../common/api.js";
import { byId, el, fill } from "../common/dom.js";
import { duration, when } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { cancelJob, finding, isFinished, jobName, shortId, STATES } from "../common/jobs.js";
import { withRoot } from "../common/root.js";
import { banner, verdictBanner } from "../result/verdict.js";
import { fileLink, policyAddress } from "./downloads.js";

const WITHOUT_RESULT = {
  queued: "The job is waiting for a free worker.",
  running: "The job is running, and there is no verdict yet.",
  failed: "The job failed, so there is no policy and no verdict.",
  cancelled: "The job was cancelled, so there is no policy and no verdict.",
};

const progress = el("progress", { "aria-label": "Progress" });
let shownState;

function stateBanner(job) {
  const detail = job.state === "running" ? progress : job.error && el("p", `Reason: ${job.error}`);
  return banner(STATES[job.state], WITHOUT_RESULT[job.state], detail);
}

async function deleteJob(job) {
  if (!confirm("Delete this job, with its policies, certificate, curves and trial? This cannot be undone."))
    return;
  await remove(`/v1/jobs/${job.id}`);
  location.assign(withRoot("/"));
}

function actions(job) {
  if (!isFinished(job)) return actionButton("", "Cancel the job", () => cancelJob(job));
  const kind = job.verdict === "certified" ? ".primary" : "";
  return [
    actionButton("", "Delete", () => deleteJob(job)),
    el("a.button", { href: `/new?job=${job.id}` }, "Change the question"),
    job.result && el("a.button", { href: `/jobs/${job.id}/report` }, "Report"),
    job.policy_rows != null && fileLink("Download the policy", policyAddress(job), true, kind),
  ];
}

export function showHeading(job) {
  progress.value = job.progress;
  if (job.state === shownState) return;
  shownState = job.state;
  const took = duration(job);
  document.title = `${(job.result ? finding(job) : STATES[job.state]).label} · ${jobName(job)} · cmdpkit`;
  fill(byId("name"), jobName(job));
  fill(
    byId("about"),
    `${job.algorithm} · job ${shortId(job)} · ${when(job.created_at)}`,
    took && ` · took ${took}`,
  );
  fill(byId("actions"), actions(job));
  fill(byId("verdict"), job.result ? verdictBanner(job) : stateBanner(job));
}
