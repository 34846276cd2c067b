// One of the job's policies: its own, the best guess, or a corner of a frontier from a log.

import { address } from "../common/api.js";
import { card, el, fill, withControls } from "../common/dom.js";
import { constraint, looseLimit, number, percent } from "../common/format.js";
import { offer } from "../common/forms.js";
import { badge, VERDICTS } from "../common/jobs.js";
import { patiently } from "../common/polling.js";
import { changesCard } from "../result/changes.js";
import { firstPage, HOW_TO_USE } from "../result/policy-table.js";
import { isRules, rulesTree } from "../result/rules.js";
import { fileLink, policyAddress } from "./downloads.js";
import { statePolicy } from "./state-policy.js";
import { tryCard } from "./try-case.js";

/** By the API's name for each, its title and what must be said when it is shown. */
function alternativesOf({ best_guess, frontier, certificate }) {
  const found = new Map();
  const warning = "This is the best guess. It is not certified, and the verdict above is not about it.";
  if (best_guess) found.set("best_guess", { title: "The best guess (not certified)", warning });
  for (const [at, { bound }] of frontier?.corners.entries() ?? []) {
    if (bound == null) continue;
    const title = constraint({ signal: frontier.signal, [frontier.side]: looseLimit(bound, frontier.side) });
    const warning =
      `This policy keeps ${title}, with ${percent(certificate.confidence)} confidence. ` +
      "The verdict above is about the job's own policy and budget.";
    found.set(`corner-${at}`, { title: `Frontier: ${title}`, warning });
  }
  return found;
}

function rounded({ objective, certificate }) {
  const text = `Taking only the likeliest action in each state is a different policy, with ${objective.signal} ${number(objective.value)}: `;
  return el("p.notice.plain", text, badge(VERDICTS[certificate.verdict]));
}

export class PolicySection {
  #view;
  #alternatives;
  #newestRequest = 0;
  #select = el("select", { "aria-label": "Policy to show", onchange: () => this.#show() });
  #body = el("div.stack", el("p.muted.loading", "Loading…"));
  #tools = el("div.row");
  #after = el("div.columns");

  constructor(view) {
    this.#view = view;
    this.#alternatives = alternativesOf(view.job.result);
    const others = [...this.#alternatives].map(([which, { title }]) => [which, title]);
    offer(this.#select, [["", "The job's own policy"], ...others]).hidden = others.length === 0;
    const section = card("Policy", HOW_TO_USE, this.#body);
    this.node = el("div.stack", withControls(section, this.#select, this.#tools), this.#after);
    this.#show();
  }

  choose(which) {
    this.#select.value = which;
    this.#select.focus({ preventScroll: true });
    this.node.scrollIntoView();
    return this.#show();
  }

  async #show() {
    const [view, which, request] = [this.#view, this.#select.value, ++this.#newestRequest];
    const { job, problem } = view;
    // Until the new one has come, the old one must not stand under its name.
    for (const part of [this.#tools, this.#after]) fill(part);
    fill(this.#body, el("p.muted.loading", "Loading…"));
    const page = await patiently(() => firstPage(job, which));
    if (request !== this.#newestRequest) return;
    fill(
      this.#tools,
      which && fileLink("Download this policy", policyAddress(job, which)),
      problem?.criterion.type !== "average" &&
        el("a.button", { href: address(`/jobs/${job.id}/trial`, { which }) }, "Watch it in use"),
    );
    fill(
      this.#body,
      which && el("p.notice.unsure", this.#alternatives.get(which).warning),
      isRules(page.rows) ? rulesTree(page.rows) : statePolicy(view, which, page),
      !which && job.result.rounded && rounded(job.result.rounded),
    );
    fill(this.#after, tryCard(view, which, page.rows));
    const changes = await changesCard(view, which);
    if (changes && request === this.#newestRequest) this.#after.append(changes);
  }
}
