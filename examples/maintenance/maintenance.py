"""When should a wearing machine be repaired? Learn it from a CSV log, within a budget of downtime.

log.csv is simulated from `cmdpkit.examples.machine`: 400 machines, each watched for 50 days, under operators
who repair a good, worn, failing or broken one on 5%, 20%, 40% and 70% of days.
"""

from pathlib import Path

import cmdpkit

HERE = Path(__file__).parent


def main() -> cmdpkit.Solution:
    solution = cmdpkit.solve(HERE / "problem.json", HERE / "log.csv")
    print(solution, end="\n\n")
    for state in ("good", "worn", "failing", "broken"):
        print(f"{state}: {solution.policy.probabilities(state)}")
    return solution


if __name__ == "__main__":
    main()
