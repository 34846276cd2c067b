// A policy in use: what the episodes that were played with it say about its budgets.

import { address, find, upload } from "../common/api.js";
import { bullets, byId, card, el, fill, pair, showMissing, table } from "../common/dom.js";
import { count, interval, number, percent, when } from "../common/format.js";
import { inputsOf, jobLink, jobName, shortId, STATES, VERDICTS } from "../common/jobs.js";
import { IDLE_MS, patiently, poll } from "../common/polling.js";
import { idInAddress } from "../common/root.js";
import { budgetsCard } from "../result/budgets.js";
import { figure } from "../result/figures.js";
import { banner, reasonBanner } from "../result/verdict.js";
import { TableStep } from "../upload/table-step.js";
import { Spend } from "./spend.js";

const path = `/v1/jobs/${idInAddress()}`;
const which = new URLSearchParams(location.search).get("which");
const spend = new Spend();
let shown;

const ACTIONS = [
  { title: "Action", cell: (row) => row.action },
  { title: "Taken", number: true, cell: (row) => percent(row.taken) },
  { title: "Expected", number: true, cell: (row) => percent(row.expected) },
];

function adherenceCard({ follows, departures, unknown_states, actions }) {
  const warnings = [
    !follows && "The actions were not drawn as the policy says.",
    departures > 0 && `${count(departures, "episode")} had an action that the policy could not have taken.`,
    unknown_states > 0 && `${count(unknown_states, "step")} came in a state that the policy does not know.`,
  ];
  const notices = warnings.map((text) => text && el("p.notice.unsure", text));
  return card(
    "Was the policy followed?",
    "Each action's share of the steps.",
    notices,
    table(ACTIONS, actions),
  );
}

function evidence(trial) {
  const { episodes, steps, cut_off, objective, adherence, certificate, history } = trial;
  return [
    el(
      "dl.figures",
      figure("Played", count(episodes, "episode"), [
        count(steps, "step"),
        cut_off > 0 && `, ${count(cut_off, "episode")} cut off`,
      ]),
      figure(`Objective: ${objective.signal}`, number(objective.value), [
        "Mean so far",
        objective.interval && ` (${interval(objective.interval)})`,
      ]),
      figure(
        "Steps that fit the policy",
        percent(adherence.share),
        `Last batch: ${when(history.at(-1).time)}`,
      ),
      figure("Tested at confidence", percent(certificate.confidence), "Valid however often you look"),
    ),
    pair(
      budgetsCard(
        trial,
        "The bound, the worst that these episodes cannot rule out, must stay clear of the hatching.",
      ),
      adherenceCard(adherence),
    ),
  ];
}

async function refresh() {
  const trial = await find(`${path}/trial`, { which });
  if (!trial) return showMissing("No such trial");
  if (shown === (shown = JSON.stringify(trial))) return IDLE_MS;
  const { episodes, verdict, certificate } = trial;
  const waiting = banner(
    { ...STATES.queued, label: "No episodes yet" },
    "Play this policy, and send the episodes here.",
    el("p", "A program can post them to ", el("code", address(`${path}/trial/episodes`, { which })), "."),
  );
  fill(byId("verdict"), episodes ? reasonBanner(VERDICTS[verdict], certificate.reason) : waiting);
  fill(byId("findings"), episodes > 0 && evidence(trial));
  spend.show(trial);
  fill(
    byId("details"),
    episodes > 0 &&
      card("Assumptions", "The verdict holds only if these do.", bullets(certificate.assumptions)),
  );
  return IDLE_MS;
}

function takeEpisodes(dataset) {
  const step = new TableStep({
    features: Object.keys(dataset?.features ?? {}),
    async onColumns({ files, parts }) {
      const receipt = await upload(address(`${path}/trial/episodes`, { which }), { file: files, ...parts });
      const text = receipt.repeated
        ? "This file had been counted before, so nothing changed."
        : "The episodes were added.";
      step.clear();
      fill(byId("receipt"), el("div.notice.plain.stack.tight", el("strong", text), bullets(receipt.notes)));
      await refresh();
    },
  });
}

export async function start() {
  const job = await patiently(() => find(path));
  if (!job) return showMissing("No such job");
  const policy = which ? which.replace(/[-_]/, " ") : "policy";
  document.title = `Trial · ${jobName(job)} · cmdpkit`;
  fill(byId("name"), `${jobName(job)}, in use`);
  fill(byId("about"), `A trial of the ${policy} of `, jobLink(job, `job ${shortId(job)}`));
  byId("details").before(spend.node);
  spend.node.hidden = true;
  takeEpisodes((await patiently(() => inputsOf(job))).dataset);
  await poll(refresh);
}
