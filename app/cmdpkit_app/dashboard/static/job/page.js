// A job's page: the verdict first, then the evidence for it, then the fine print.

import { Curves } from "../charts/curves.js";
import { find } from "../common/api.js";
import { byId, el, fill, pair, showMissing } from "../common/dom.js";
import { count } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { budgetsOf, inputsOf, isFinished, VERDICTS } from "../common/jobs.js";
import { IDLE_MS, poll } from "../common/polling.js";
import { idInAddress } from "../common/root.js";
import { behaviourCard } from "../result/behaviour.js";
import { bestGuessCard } from "../result/best-guess.js";
import { jobBudgetsCard } from "../result/budgets.js";
import { figures } from "../result/figures.js";
import { assumptionsCard, questionCard } from "../result/fine-print.js";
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

const unlessImpossible = (error) => (error.status === 409 ? null : Promise.reject(error));

/** What happened in use outranks what the log foretold, so it stands beside the verdict. */
async function showTrial(job, problem) {
  if (job.policy_rows == null || problem?.criterion.type === "average") return;
  const { episodes, verdict, certificate } =
    (await find(`${path}/trial`, { max_points: 1 }).catch(unlessImpossible)) ?? {};
  const text = episodes > 0 ? `In use, over ${count(episodes, "episode")}: ${certificate.reason} ` : "";
  if (text === (byId("in-use").firstChild?.firstChild.data ?? "")) return;
  const link = el("a", { href: `/jobs/${job.id}/trial` }, "See the trial");
  fill(byId("in-use"), text && el(`p.notice.${VERDICTS[verdict].tone}`, text, link));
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
  await showTrial(job, problem);
  // A finished job is still asked after, since it may be deleted or the session may end.
  return isFinished(job) ? IDLE_MS : PAUSE_MS;
}

export function start() {
  byId("details").before(curves.node);
  return poll(refresh);
}
