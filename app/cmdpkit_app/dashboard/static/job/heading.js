// The top of a job's page: its name, what can be done to it, and the verdict.

import { remove } from "../common/api.js";
import { byId, el, fill, icon } from "../common/dom.js";
import { duration, when } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { cancelJob, finding, isFinished, jobName, shortId, STATES } from "../common/jobs.js";
import { withRoot } from "../common/root.js";

const WITHOUT_RESULT = {
  queued: "The job is waiting for a free worker.",
  running: "The job is running, and there is no verdict yet.",
  failed: "The job failed, so there is no policy and no verdict.",
  cancelled: "The job was cancelled, so there is no policy and no verdict.",
};

const STOPPED_EARLY = "The search stopped early, so a better policy may exist. See the notes below.";

const progress = el("progress", { "aria-label": "Progress" });
let shownState;

function banner({ label, tone, symbol }, sentence, ...more) {
  const text = el("div.stack.tight", el("h2", label), el("p.sentence", sentence), more);
  fill(byId("verdict"), el(`section.verdict.${tone}`, { "aria-label": "Verdict" }, icon(symbol), text));
}

function showVerdict(job) {
  if (!job.result) {
    const detail = job.state === "running" ? progress : job.error && el("p", `Reason: ${job.error}`);
    return banner(STATES[job.state], WITHOUT_RESULT[job.state], detail);
  }
  const [sentence, ...rest] = job.result.certificate.reason.split(/(?<=\.) (?=[A-Z])/);
  banner(
    finding(job),
    sentence,
    rest.length > 0 && el("p", rest.join(" ")),
    job.outcome === "limit_reached" && job.result.plan?.stopped_early !== false && el("p", STOPPED_EARLY),
  );
}

async function deleteJob(job) {
  if (!confirm("Delete this job, with its policy, certificate and curves? This cannot be undone.")) return;
  await remove(`/v1/jobs/${job.id}`);
  location.assign(withRoot("/"));
}

function actions(job) {
  if (!isFinished(job)) return actionButton("", "Cancel the job", () => cancelJob(job));
  const href = `/v1/jobs/${job.id}/policy?format=csv`;
  const kind = job.verdict === "certified" ? ".primary" : "";
  return [
    actionButton("", "Delete", () => deleteJob(job)),
    job.policy_rows != null &&
      el(`a.button${kind}`, { href, download: true }, icon("download"), "Download the policy"),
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
  showVerdict(job);
}

export function showMissing() {
  const about = el("p", "It may have been deleted, or the link may be wrong.");
  fill(
    byId("page"),
    el("div.card.empty", el("h1", "No such job"), about, el("a.button", { href: "/" }, "See all jobs")),
  );
}
