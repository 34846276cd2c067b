// The policy beside what the log's authors do today.

import { card, el, table } from "../common/dom.js";
import { interval, MISSING, number, signed } from "../common/format.js";

function change({ logged, policy, difference_interval }) {
  if (logged == null || policy == null) return MISSING;
  return [
    el("strong", signed(policy - logged)),
    difference_interval && el("div.hint", interval(difference_interval)),
  ];
}

export function behaviourCard({ job: { result } }) {
  if (!result.behaviour) return null;
  const columns = [
    { title: "Signal", cell: (row) => row.signal },
    { title: "Logged", number: true, cell: (row) => number(row.logged) },
    { title: "This policy", number: true, cell: (row) => number(row.policy) },
    { title: "Change", number: true, cell: change },
  ];
  const about = "Estimates. A change whose interval includes zero may be chance.";
  return card("Compared with the logged behaviour", about, table(columns, result.behaviour.signals));
}
