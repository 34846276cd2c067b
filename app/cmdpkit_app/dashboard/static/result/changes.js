// Where a policy's decisions depart from those in the log.

import { getIfOffered } from "../common/api.js";
import { card, el, table } from "../common/dom.js";
import { percent } from "../common/format.js";
import { patiently } from "../common/polling.js";

const SHOWN = 5;

const mix = (chances) =>
  Object.entries(chances)
    .sort(([, one], [, other]) => other - one)
    .slice(0, 3)
    .map(([action, chance]) => el("div", action, el("span.muted", ` ${percent(chance)}`)));

const ACTIONS = [
  { title: "Action", cell: (row) => row.action },
  { title: "Today", number: true, cell: (row) => percent(row.other) },
  { title: "This policy", number: true, cell: (row) => percent(row.policy) },
];

const SITUATIONS = [
  {
    title: "Where it differs most",
    cell: ({ state, step, share }) => [
      state,
      step != null && `, step ${step}`,
      el("div.hint", `${percent(share)} of the log`),
    ],
  },
  { title: "Today", cell: (row) => mix(row.other) },
  { title: "This policy", cell: (row) => mix(row.policy) },
];

/** The tree of a policy of rules already says what each one changes. */
export async function changesCard({ job, dataset }, which) {
  const found =
    dataset &&
    (await patiently(() => getIfOffered(`/v1/jobs/${job.id}/comparison`, { which, limit: SHOWN })));
  if (!found) return null;
  const states = found.situations.filter(({ state }) => state != null);
  return card(
    "What changes from today",
    `Of the decisions in the log, this policy would have made ${percent(found.difference)} differently.`,
    table(ACTIONS, found.actions),
    states.length > 0 && table(SITUATIONS, states),
  );
}
