"""The example files that several folders of tests share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PROBLEM = ROOT / "examples/maintenance/problem.json"
LOG = ROOT / "examples/maintenance/log.csv"

# One state and two actions. Being bold on a share p of steps earns 1 + 2p and risks p, twice over, so the
# best policy within a risk of 0.5 is bold a quarter of the time and earns 3.
GAMBLE = {
    "criterion": {"type": "discounted", "gamma": 0.5},
    "initial": {"here": 1},
    "maximize": "gain",
    "constraints": [{"signal": "risk", "at_most": 0.5}],
    "transitions": [
        {"state": "here", "action": "bold", "next_state": "here", "probability": 1, "gain": 3, "risk": 1},
        {"state": "here", "action": "calm", "next_state": "here", "probability": 1, "gain": 1, "risk": 0},
    ],
}
