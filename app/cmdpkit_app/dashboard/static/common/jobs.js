// What every page says about a job, and does to one.

import { post } from "./api.js";
import { el, icon } from "./dom.js";
import { withRoot } from "./root.js";

// Each has its own words and shape, so that none rests on colour.
export const VERDICTS = {
  certified: { label: "Certified", tone: "good", symbol: "shield" },
  not_certified: { label: "Not certified", tone: "unsure", symbol: "question" },
  violated: { label: "Violated", tone: "bad", symbol: "stop" },
};

// Success is drawn plain: it says that the job ran, and not that its policy is safe.
export const STATES = {
  queued: { label: "Queued", tone: "plain", symbol: "clock" },
  running: { label: "Running", tone: "busy", symbol: "play" },
  succeeded: { label: "Succeeded", tone: "plain", symbol: "tick" },
  failed: { label: "Failed", tone: "bad", symbol: "warning" },
  cancelled: { label: "Cancelled", tone: "plain", symbol: "dash" },
};

const WITHOUT_POLICY = {
  infeasible: { label: "Infeasible", tone: "bad", symbol: "stop" },
  unbounded: { label: "Unbounded", tone: "unsure", symbol: "warning" },
};

/** How a job that succeeded came out. A verdict is about a policy, so a job with none is named for what it found. */
export const finding = ({ outcome, verdict, policy_rows }) =>
  (policy_rows == null && WITHOUT_POLICY[outcome]) || VERDICTS[verdict];

export const badge = ({ label, tone, symbol }, kind = ".filled") =>
  el(`span.badge.${tone}${kind}`, icon(symbol), label);

export const isFinished = (job) => job.finished_at != null;
export const jobName = (job) => job.problem_name ?? "Unnamed problem";
export const shortId = (job) => job.id.slice(-6);
export const jobLink = (job, text = jobName(job)) => el("a", { href: `/jobs/${job.id}` }, text);

/** A constraint's report has one side. Its sign is 1 for a ceiling and −1 for a floor. */
export const sideOf = ({ at_most, at_least }) => ({
  limit: at_most ?? at_least,
  sign: at_most == null ? -1 : 1,
});

/** A job's options may replace its problem's constraints. */
export const budgetsOf = (job, problem) =>
  job.options.constraints ?? problem?.constraints ?? job.result?.certificate.constraints ?? [];

export const cancelJob = (job) => post(`/v1/jobs/${job.id}/cancel`);

export async function runJob(request) {
  const job = await post("/v1/jobs", request);
  location.assign(withRoot(`/jobs/${job.id}`));
}
