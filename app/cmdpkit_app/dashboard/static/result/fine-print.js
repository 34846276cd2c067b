// What was asked, and what the answer rests on.

import { bullets, card, el, facts, pair } from "../common/dom.js";
import { constraint, criterion, exact, optionValue } from "../common/format.js";
import { budgetsOf } from "../common/jobs.js";

const MOST_LINES = 50;

export function assumptionsCard({ job: { result }, problem, dataset }) {
  const { assumptions } = result.certificate;
  const notes = [...result.notes, ...(problem?.notes ?? []), ...(dataset?.notes ?? [])];
  return pair(
    assumptions.length > 0 &&
      card("Assumptions", "The verdict holds only if these do.", bullets(assumptions)),
    notes.length > 0 && card("Notes", "What was inferred, repaired or worth knowing.", bullets(notes)),
  );
}

function lines(items) {
  const shown = items.slice(0, MOST_LINES).map((item) => el("div", item));
  const more = items.length > MOST_LINES && el("div.muted", `and ${items.length - MOST_LINES} more`);
  return items.length ? el("div.scroll.tall", shown, more) : null;
}

const linesOf = (byName, describe) =>
  lines(Object.entries(byName ?? {}).map(([name, value]) => `${name}${describe(value)}`));
const span = (range) => ` ${range.map(exact).join(" to ")}`;

/** `spec` is the problem's whole spec where the page has it, and otherwise its summary. */
export function questionCard({ job, problem, dataset }, spec = problem) {
  const { constraints: _, ...options } = job.options;
  const prices = (byAction) =>
    `: ${Object.entries(byAction)
      .map(([action, price]) => `${action} ${exact(price)}`)
      .join(", ")}`;
  return card(
    "Question and options",
    !problem && "The problem has been deleted.",
    facts([
      ["Maximise", spec?.maximize],
      ["Minimise", spec?.minimize],
      ["Criterion", spec && criterion(spec.criterion)],
      ["Budgets", lines(budgetsOf(job, problem).map(constraint)) ?? "None"],
      ["Ranges in one step", linesOf(spec?.ranges, span)],
      ["Ranges over an episode", linesOf(spec?.episode_ranges, span)],
      ["Prices", linesOf(spec?.prices, prices)],
      ["Starting states", linesOf(spec?.initial, (chance) => `: ${exact(chance)}`)],
      ["Final states", lines(spec?.terminal ?? [])],
      ["In an unknown state", spec?.fallback],
      ["Log", dataset?.name],
      ["Features", Object.keys(dataset?.features ?? {}).join(", ") || null],
      ["Algorithm", job.algorithm],
      ...Object.entries({ ...options, seed: job.seed })
        .filter(([, value]) => value != null)
        .map(([name, value]) => [el("code", name), optionValue(value)]),
    ]),
  );
}
