// One job on one page, for someone who will read it on paper or with no key.

import { find } from "../common/api.js";
import { byId, card, el, facts, fill, pair, save, showMissing } from "../common/dom.js";
import { count, number, when } from "../common/format.js";
import { inputsOf, jobName, shortId } from "../common/jobs.js";
import { patiently } from "../common/polling.js";
import { idInAddress } from "../common/root.js";
import { behaviourCard } from "../result/behaviour.js";
import { bestGuessCard } from "../result/best-guess.js";
import { jobBudgetsCard } from "../result/budgets.js";
import { changesCard } from "../result/changes.js";
import { figures } from "../result/figures.js";
import { assumptionsCard, questionCard } from "../result/fine-print.js";
import { firstPage, HOW_TO_USE, policyTable } from "../result/policy-table.js";
import { isRules, rulesTree } from "../result/rules.js";
import { trialNotice, verdictBanner } from "../result/verdict.js";

function policyCard(job, { rows }) {
  if (isRules(rows)) return card("Rules", HOW_TO_USE, rulesTree(rows));
  const part = `These are the first ${number(rows.length)} of the policy's ${count(job.policy_rows, "row")}. Its file has them all.`;
  return card(
    "Policy",
    HOW_TO_USE,
    rows.length < job.policy_rows && el("p.notice.plain", part),
    policyTable(rows),
  );
}

function dataCard({ job, problem, dataset }) {
  const code = (text) => text && el("code", text);
  return card(
    "Data",
    dataset
      ? "The digest identifies the log's situations and actions. It does not cover the signals."
      : job.dataset_id && "The log has been deleted.",
    facts([
      ["Log", dataset?.name],
      ["Uploaded", dataset && when(dataset.created_at)],
      [
        "Size",
        dataset && [
          count(dataset.rows, "row"),
          dataset.episodes > 0 && ` in ${count(dataset.episodes, "episode")}`,
        ],
      ],
      ["Digest", code(dataset?.digest)],
      ["Model", problem?.transitions && count(problem.transitions, "row")],
      ...["dataset", "problem", "policy"].map((name) => [`The ${name}'s id`, code(job[`${name}_id`])]),
      ["The job's id", code(job.id)],
    ]),
  );
}

/** The page as one file, with its styles inside and no script. */
function asFile() {
  const rules = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules].map((rule) => rule.cssText));
  const head = [
    el("meta", { charset: "utf-8" }),
    el("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    el("title", document.title),
  ].map((node) => node.outerHTML);
  const parts = [
    '<!doctype html><html lang="en">',
    ...head,
    `<style>${rules.join("\n")}</style>`,
    `<main>${byId("report").outerHTML}</main></html>`,
  ];
  return new Blob([parts.join("\n")], { type: "text/html" });
}

async function load() {
  const job = await find(`/v1/jobs/${idInAddress()}`);
  if (!job?.result) return null;
  const [view, hasPolicy] = [{ job, ...(await inputsOf(job)) }, job.policy_rows != null];
  const [spec, policy, changes, trial] = await Promise.all([
    view.problem && find(`/v1/problems/${job.problem_id}/spec`),
    hasPolicy && firstPage(job),
    hasPolicy && changesCard(view),
    trialNotice(view),
  ]);
  return { view, spec, policy, changes, trial };
}

export async function start() {
  const { view, spec, policy, changes, trial } = (await patiently(load)) ?? {};
  if (!view) return showMissing("No such result");
  const { job } = view;
  document.title = `Report · ${jobName(job)} · cmdpkit`;
  fill(
    byId("report"),
    el(
      "header",
      el("h1", jobName(job)),
      el("p.muted", `A cmdpkit report on job ${shortId(job)}, which finished on ${when(job.finished_at)}`),
    ),
    verdictBanner(job),
    trial,
    figures(view),
    pair(questionCard(view, spec), dataCard(view)),
    pair(jobBudgetsCard(view, null, Infinity), behaviourCard(view)),
    policy && policyCard(job, policy),
    pair(changes, bestGuessCard(view)),
    assumptionsCard(view),
  );
  const button = (kind, label, onclick) => el(`button${kind}`, { type: "button", onclick }, label);
  fill(
    byId("actions"),
    el("a", { href: `/jobs/${job.id}` }, "Back to the job"),
    el(
      "div.row",
      button("", "Save as one file", () => save(asFile(), `report-${job.id}.html`)),
      button(".primary", "Print", () => print()),
    ),
  );
}
