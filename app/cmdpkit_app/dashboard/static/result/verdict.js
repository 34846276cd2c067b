// The banner that opens a result.

import { getIfOffered } from "../common/api.js";
import { el } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { finding, stoppedEarly, VERDICTS } from "../common/jobs.js";

const STOPPED_EARLY = "The search stopped early, so a better policy may exist. See the notes below.";

export function banner({ label, tone, symbol }, sentence, ...more) {
  const text = el("div.stack.tight", el("h2", label), el("p.sentence", sentence), more);
  return el(`section.verdict.${tone}`, { "aria-label": "Verdict" }, icon(symbol), text);
}

export function reasonBanner(look, reason, ...more) {
  const [sentence, ...rest] = reason.split(/(?<=\.) (?=[A-Z])/);
  // The figures of a candidate that was tested stand apart from what is said of the policy on this page.
  const paragraphs = rest
    .join(" ")
    .split(/ (?=The returned policy)/)
    .filter(Boolean);
  return banner(
    look,
    sentence,
    paragraphs.map((text) => el("p", text)),
    more,
  );
}

export const verdictBanner = (job) =>
  reasonBanner(finding(job), job.result.certificate.reason, stoppedEarly(job) && el("p", STOPPED_EARLY));

/** What happened in use outranks what was foretold, so it stands beside the verdict. */
export async function trialNotice({ job, problem }) {
  if (job.policy_rows == null || problem?.criterion.type === "average") return null;
  const { episodes, verdict, certificate } =
    (await getIfOffered(`/v1/jobs/${job.id}/trial`, { max_points: 1 })) ?? {};
  if (!episodes) return null;
  const { tone, label } = VERDICTS[verdict];
  return el(
    `p.notice.${tone}`,
    el("strong", `Its trial in use: ${label.toLowerCase()}.`),
    ` ${certificate.reason}`,
  );
}
