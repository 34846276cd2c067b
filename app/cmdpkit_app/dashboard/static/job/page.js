// A job's page: the verdict first, then the evidence for it, then the fine print.

import { Curves } from "../charts/curves.js";
import { find } from "../common/api.js";
import { byId, el, fill, pair, showMissing } from "../common/dom.js";
import { actionButton } from "../common/forms.js";
import { budgetsOf, inputsOf, isFinished } from "../common/jobs.js";
import { IDLE_MS, poll } from "../common/polling.js";
import { idInAddress } from "../common/root.js";
import { behaviourCard } from "../result/behaviour.js";
import { bestGuessCard } from "../result/best-guess.js";
import { jobBudgetsCard } from "../result/budgets.js";
import { figures } from "../result/figures.js";
import { assumptionsCard, questionCard } from "../result/fine-print.js";
import { trialNotice } from "../result/verdict.js";
import { adviceCard, thinDataCard } from "./advice.js";
import { downloadsCard } from "./downloads.js";
import { frontierCard, frontierOffer } from "./frontier.js";
import { showHeading } from "./heading.js";
import { PolicySection } from "./policy.js";
import { verifyCard } from "./verify.js";

const PAUSE_MS = 100;

const path = `/v1/jobs/${idInAddress()}`;
const curves = new Curves(
  path,
  "The solver's working figures. They are about its candidates, and no part of the verdict.",
);
let inputs, shownState, curvesAreWhole;

function findings(view) {
  const policy = view.job.policy_rows != null && new PolicySection(view);
  const showGuess = el(
    "div",
    actionButton(".small", "Show the best guess", () => policy.choose("best_guess")),
  );
  const evidence = [
    jobBudgetsCard(view, (report) => frontierOffer(view, report)),
    adviceCard(view),
    behaviourCard(view),
    bestGuessCard(view, showGuess),
    thinDataCard(view),
  ].filter(Boolean);
  return [
    figures(view),
    frontierCard(view, (which) => policy.choose(which)),
    [0, 2, 4].map((at) => pair(evidence.slice(at, at + 2))),
    policy.node,
  ];
}

function showBody(view) {
  const { job } = view;
  fill(byId("findings"), job.result && findings(view));
  fill(
    byId("details"),
    job.result && [verifyCard(view), assumptionsCard(view)],
    pair(questionCard(view), isFinished(job) && downloadsCard(view)),
  );
}

async function showTrial(view) {
  const notice = await trialNotice(view);
  notice?.append(" ", el("a", { href: `/jobs/${view.job.id}/trial` }, "See the trial"));
  if (byId("in-use").textContent !== (notice?.textContent ?? "")) fill(byId("in-use"), notice);
}

async function refresh() {
  // The service holds the call for a second, but answers the moment that the job ends.
  const job = await find(path, {}, shownState && { Prefer: "wait=1" });
  if (!job) return showMissing("No such job");
  showHeading(job);
  inputs ??= await inputsOf(job);
  const { problem } = inputs;
  if (job.state !== shownState) showBody({ job, ...inputs });
  shownState = job.state;
  const objective = problem?.maximize ?? problem?.minimize ?? job.objective?.signal ?? "";
  if (job.started_at && !curvesAreWhole)
    await curves.refresh({ attempt: job.attempt, objective, budgets: budgetsOf(job, problem) });
  curvesAreWhole = isFinished(job);
  await showTrial({ job, problem });
  // A finished job is still asked after, since it may be deleted or the session may end.
  return isFinished(job) ? IDLE_MS : PAUSE_MS;
}

export function start() {
  byId("details").before(curves.node);
  return poll(refresh);
}
