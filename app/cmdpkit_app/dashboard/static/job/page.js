// A job's page: the verdict first, then the evidence for it, then the fine print.

import { find, get } from "../common/api.js";
import { byId, el, fill } from "../common/dom.js";
import { isFinished } from "../common/jobs.js";
import { poll } from "../common/polling.js";
import { pagePath } from "../common/root.js";
import { adviceCard, nearestBudgetsCard, thinDataCard } from "./advice.js";
import { behaviourCard } from "./behaviour.js";
import { budgetsCard } from "./budgets.js";
import { Curves } from "./curves.js";
import { figures } from "./figures.js";
import { assumptionsCard, downloadsCard, settingsCard } from "./fine-print.js";
import { frontierCard } from "./frontier.js";
import { showHeading, showMissing } from "./heading.js";
import { policyCard } from "./policy.js";
import { verifyCard } from "./verify.js";

const PAUSE_MS = 100;

const path = `/v1${pagePath()}`;
const curves = new Curves();
let inputs, shownState;

/** A finished job can outlive its problem and its dataset, so either may be null. */
async function loadInputs(job) {
  const [problem, dataset] = await Promise.all([
    find(`/v1/problems/${job.problem_id}`),
    job.dataset_id && find(`/v1/datasets/${job.dataset_id}`),
  ]);
  return { problem, dataset };
}

function showBody(view) {
  const { result } = view.job;
  const pair = (...cards) => el("div.columns", cards);
  const evidence =
    result &&
    [budgetsCard, adviceCard, behaviourCard, thinDataCard].map((make) => make(view)).filter(Boolean);
  fill(
    byId("findings"),
    result && [
      figures(view),
      frontierCard(view),
      nearestBudgetsCard(view),
      pair(...evidence.slice(0, 2)),
      pair(...evidence.slice(2)),
    ],
  );
  fill(
    byId("details"),
    result && [policyCard(view), verifyCard(view), assumptionsCard(view)],
    pair(settingsCard(view), result && downloadsCard(view)),
  );
}

async function refresh() {
  // The service holds the call for a second, but answers the moment that the job ends.
  const job = await get(path, {}, shownState && { Prefer: "wait=1" });
  showHeading(job);
  inputs ??= await loadInputs(job);
  const view = { job, ...inputs };
  if (job.state !== shownState) showBody(view);
  shownState = job.state;
  await curves.refresh(view);
  return isFinished(job) ? null : PAUSE_MS;
}

export async function start() {
  try {
    await poll(refresh);
  } catch (error) {
    if (error.status !== 404) throw error;
    showMissing();
  }
}
