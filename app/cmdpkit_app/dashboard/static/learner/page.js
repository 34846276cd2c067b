// A live learner: its curves as they grow, and the policies that were frozen to be certified.

import { Curves } from "../charts/curves.js";
import { find, get } from "../common/api.js";
import { byId, card, el, fill, showMissing, table } from "../common/dom.js";
import { constraint, count, criterion, number, when } from "../common/format.js";
import { badge, reported, shortId, VERDICTS } from "../common/jobs.js";
import { icon } from "../common/icons.js";
import { IDLE_MS, poll } from "../common/polling.js";
import { idInAddress } from "../common/root.js";
import { figure } from "../result/figures.js";

const SHOWN_POLICIES = 50;

const path = `/v1/learners/${idInAddress()}`;
const curves = new Curves(
  path,
  "“Observed” is a batch's mean. The rest are the learner's own estimates.",
  "episode",
);
let problem, shown;

const spend = (report) => [
  el("strong", reported(report.value, report)),
  el("div.hint", `bound ${reported(report.bound, report)}, against ${constraint(report)}`),
];

const download = ({ id }) =>
  el(
    "a.button.small",
    { href: `${path}/frozen/${id}/policy?format=csv`, download: true },
    icon("download"),
    "CSV",
  );

const FROZEN = [
  {
    title: "Frozen",
    cell: (each) => [when(each.created_at), el("div.hint", `after ${count(each.learned_from, "episode")}`)],
  },
  {
    title: "Verdict",
    cell: (each) => [badge(VERDICTS[each.certificate.verdict]), el("div.hint", each.certificate.reason)],
  },
  { title: "Spend", cell: (each) => each.certificate.constraints.map(spend) },
  { title: "Objective", number: true, cell: (each) => number(each.objective.value) },
  { title: "Episodes played", number: true, cell: (each) => number(each.episodes) },
  { title: el("span.for-readers", "Policy"), number: true, cell: download },
];

function show(learner, frozen) {
  const name = problem.name ?? "Unnamed problem";
  document.title = `${name} · cmdpkit`;
  fill(byId("name"), name);
  fill(byId("about"), `Live learner ${shortId(learner)} · started ${when(learner.created_at)}`);
  fill(
    byId("figures"),
    el(
      "dl.figures",
      figure("Learned from", count(learner.episodes, "episode"), count(learner.steps, "step")),
      figure(
        problem.maximize ? "Maximises" : "Minimises",
        problem.maximize ?? problem.minimize,
        criterion(problem.criterion),
      ),
      figure(
        "Budgets",
        number(problem.constraints.length),
        problem.constraints.slice(0, 3).map(constraint).join(", "),
      ),
    ),
  );
  const about =
    "The learner's current policy explores, and may break a budget. Only a frozen one can be certified.";
  const listing = frozen.items.length
    ? table(FROZEN, frozen.items)
    : el("p.muted", "None has been frozen yet.");
  const cut = frozen.next_cursor && el("p.hint", `These are the newest ${SHOWN_POLICIES}.`);
  fill(byId("frozen"), card("Frozen policies", about, listing, cut));
}

async function refresh() {
  const learner = await find(path);
  if (!learner) return showMissing("No such learner", ["/watch", "See what is in use"]);
  problem ??= await get(`/v1/problems/${learner.problem_id}`);
  const frozen = await get(`${path}/frozen`, { limit: SHOWN_POLICIES });
  if (shown !== (shown = JSON.stringify([learner, frozen]))) show(learner, frozen);
  await curves.refresh({ objective: problem.maximize ?? problem.minimize, budgets: problem.constraints });
  return IDLE_MS;
}

export function start() {
  byId("frozen").before(curves.node);
  return poll(refresh);
}
