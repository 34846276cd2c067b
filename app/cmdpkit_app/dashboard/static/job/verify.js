// The rounds of DPDL, and what the paper's VERIFY made of each.

import { card, table } from "../common/dom.js";
import { number } from "../common/format.js";

const ABOUT =
  "VERIFY is the DPDL paper's own test of each round. It needs far more data than the verdict does, " +
  "so it often fails for a policy that is certified. ψ caps how far a round may stray from the log.";

const MEASURES = {
  objective: "Objective",
  flow_residual: "Flow residual",
  epsilon: "Tolerance tested",
  smallest_epsilon: "Would pass at",
};

export function verifyCard({ job: { result } }) {
  const rounds = result.certificate.verify.map((round, at) => ({ ...round, round: at + 1 }));
  if (rounds.length === 0) return null;
  const measures = Object.entries(MEASURES).filter(([name]) => rounds.some((round) => name in round));
  const columns = [
    { title: "Round", cell: (row) => row.round },
    { title: "ψ", cell: (row) => number(row.psi) },
    { title: "VERIFY", cell: (row) => (row.passed ? "Passed" : "Not passed") },
    { title: "Theorem applies", cell: (row) => (row.guaranteed ? "Yes" : "No") },
    ...measures.map(([name, title]) => ({ title, number: true, cell: (row) => number(row[name]) })),
  ];
  return card("VERIFY's rounds", ABOUT, table(columns, rounds));
}
