// The lists from which a stored log, problem or policy can be picked.

import { get } from "../common/api.js";
import { byId } from "../common/dom.js";
import { count, when } from "../common/format.js";
import { offerKeeping } from "../common/forms.js";
import { jobName, shortId } from "../common/jobs.js";
import { patiently } from "../common/polling.js";

const NEWEST = 50;

const title = (item, about) =>
  [item.name ?? "Unnamed", about, when(item.created_at), shortId(item)].filter(Boolean).join(" · ");

const PICKERS = {
  "stored-log": ["datasets", (log) => title(log, count(log.rows, "row"))],
  extends: ["datasets", (log) => title(log, count(log.rows, "row"))],
  "stored-problem": ["problems", (problem) => title(problem, problem.transitions && "with a model")],
  "stored-policy": [
    "policies",
    (policy) =>
      policy.algorithm ? `The policy of ${jobName(policy)}, job ${shortId(policy)}` : title(policy),
  ],
};

function add(id, items) {
  const select = byId(id);
  const present = [...select.options].map(({ value, text }) => [value, text]);
  offerKeeping(select, [...new Map([...present, ...items.map((item) => [item.id, PICKERS[id][1](item)])])]);
  select.closest(".field").hidden = select.length === 1;
}

/** Choose an item, which need not be among the newest. */
export function pick(id, item) {
  add(id, [item]);
  byId(id).value = item.id;
}

export async function showStored() {
  const list = async (kind) => [kind, (await patiently(() => get(`/v1/${kind}`, { limit: NEWEST }))).items];
  const stored = Object.fromEntries(
    await Promise.all(["datasets", "problems", "policies", "jobs"].map(list)),
  );
  stored.policies = [...stored.policies, ...stored.jobs.filter((job) => job.policy_rows != null)];
  for (const [id, [kind]] of Object.entries(PICKERS)) add(id, stored[kind]);
}
