// A job's files, and the ids by which a script can name it and its inputs.

import { address } from "../common/api.js";
import { card, el, facts } from "../common/dom.js";
import { icon } from "../common/icons.js";

export const fileLink = (title, href, download = true, kind = "") =>
  el(`a.button${kind}`, { href, download }, icon("download"), title);

export const policyAddress = (job, which) => address(`/v1/jobs/${job.id}/policy`, { format: "csv", which });

export function downloadsCard({ job, problem }) {
  const path = `/v1/jobs/${job.id}`;
  const files = el(
    "div.row",
    job.policy_rows != null && fileLink("Policy (CSV)", policyAddress(job)),
    job.result && fileLink("Certificate (JSON)", `${path}/certificate`, `certificate-${job.id}.json`),
    job.started_at && fileLink("Curves (CSV)", `${path}/curves?format=csv`),
    fileLink("Whole job (JSON)", path, `job-${job.id}.json`),
    problem &&
      fileLink("Problem (JSON)", `/v1/problems/${job.problem_id}/spec`, `problem-${job.problem_id}.json`),
  );
  const jobsWith = (name) => job[name] && el("a", { href: `/?${name}=${job[name]}` }, el("code", job[name]));
  const ids = facts([
    ["Job", el("code", job.id)],
    ["Problem", jobsWith("problem_id")],
    ["Dataset", jobsWith("dataset_id")],
    ["Policy", job.policy_id && el("code", job.policy_id)],
  ]);
  const about = job.policy_rows != null && " The certificate is about exactly this policy.";
  return card("Downloads", ["The files keep full precision.", about], files, ids);
}
