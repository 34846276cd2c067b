"""When should a pump slow down or be repaired? Learn rules from its sensors, within a budget of failures.

log.csv is simulated from `cmdpkit.examples.pump`: 400 pumps, each watched for 100 days.
"""

from pathlib import Path

import cmdpkit

HERE = Path(__file__).parent


def main() -> cmdpkit.Solution:
    log = cmdpkit.read_log(HERE / "log.csv", features=["wear", "load", "temperature"])
    solution = cmdpkit.solve(HERE / "problem.json", log, options={"max_rules": 8})
    print(solution)
    return solution


if __name__ == "__main__":
    main()
