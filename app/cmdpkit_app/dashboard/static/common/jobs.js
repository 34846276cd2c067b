// What every page says about a job, and does to one.

import { find, post } from "./api.js";
import { el } from "./dom.js";
import { against, exact, number } from "./format.js";
import { icon } from "./icons.js";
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

// A value on a model is exact but for this relative error.
const ROUNDING = 1e-7;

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

export const limitText = (report) => (report.logged ? number : exact)(sideOf(report).limit);

/** One of a report's numbers. Rounding never puts it on the wrong side of its budget. */
export function reported(value, report) {
  const { limit, sign } = sideOf(report);
  // Only a value on a model has a slack. It may be certified when it is past its budget by a rounding error.
  const isKept = value != null && report.slack != null && report.verdict === "certified";
  const isAtLimit = isKept && sign * (limit - value) <= ROUNDING * Math.abs(limit);
  return isAtLimit ? exact(limit) : against(value, limit);
}

export const stoppedEarly = (job) =>
  job.outcome === "limit_reached" && job.result.plan?.stopped_early !== false;

/** A finished job can outlive its inputs, so either may be null. */
export async function inputsOf(job) {
  const [problem, dataset] = await Promise.all([
    find(`/v1/problems/${job.problem_id}`),
    job.dataset_id && find(`/v1/datasets/${job.dataset_id}`),
  ]);
  return { problem, dataset };
}

/** A job's options may replace its problem's constraints. */
export const budgetsOf = (job, problem) =>
  job.options.constraints ?? problem?.constraints ?? job.result?.certificate.constraints ?? [];

export const cancelJob = (job) => post(`/v1/jobs/${job.id}/cancel`);

const idempotencyKeys = new Map();

/** Submit a job and open its page. However often this page sends the same request, it makes one job. */
export async function runJob(request) {
  const text = JSON.stringify(request);
  if (!idempotencyKeys.has(text))
    idempotencyKeys.set(text, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const job = await post("/v1/jobs", request, { "Idempotency-Key": idempotencyKeys.get(text) });
  location.assign(withRoot(`/jobs/${job.id}`));
}

// The options that say what is asked and how sure the answer must be, by what the job reads.
const STANDARD_OPTIONS = {
  log: [
    "confidence",
    "basis",
    "max_episode_length",
    "max_mean_remaining_steps",
    "deterministic",
    "max_rules",
  ],
  model: ["constraints", "deterministic"],
};

/** Run another algorithm on a job's inputs, to the same standard. */
export function runLike(job, algorithm, options) {
  const { problem_id, dataset_id, seed } = job;
  const kept = STANDARD_OPTIONS[dataset_id ? "log" : "model"].map((name) => [name, job.options[name]]);
  return runJob({
    algorithm,
    problem_id,
    dataset_id,
    seed,
    options: { ...Object.fromEntries(kept), ...options },
  });
}
