"""A small system whose values are known in closed form, for trials with no solver."""

import numpy as np
import pandas as pd

import cmdpkit

CHANCES = {"calm": 0.75, "bold": 0.25}
POLICY = cmdpkit.read_policy(
    [{"state": "open", "action": action, "probability": chance} for action, chance in CHANCES.items()]
)


def spec(limit, criterion=None, **changes):
    return {
        "criterion": criterion or {"type": "finite_horizon", "horizon": 1},
        "maximize": "gain",
        "constraints": [{"signal": "cost", "at_most": limit}],
        "ranges": {"cost": [0, 1], "gain": [0, 1]},
    } | changes


def table(rng, episodes, rate, *, stops=1.0, recorded=1000, bold=CHANCES["bold"]):
    """Each step costs 1 with the chance `rate`, and ends its episode with the chance `stops`."""
    length = rng.geometric(stops, episodes) if stops else np.full(episodes, recorded + 1)
    kept = length.clip(max=recorded)
    episode = np.repeat(np.arange(episodes), kept)
    step = np.arange(len(episode)) - np.repeat(kept.cumsum() - kept, kept)
    is_bold = rng.random(len(step)) < bold
    return pd.DataFrame(
        {
            "episode": episode,
            "step": step,
            "state": "open",
            "action": np.where(is_bold, "bold", "calm"),
            "gain": 1.0 * is_bold,
            "cost": 1.0 * (rng.random(len(step)) < rate),
            "terminated": step + 1 == length[episode],
        }
    )


def as_episodes(frame):
    return [
        {
            "states": rows.state.tolist(),
            "actions": rows.action.tolist(),
            "signals": {name: rows[name].tolist() for name in ("gain", "cost")},
            "terminated": bool(rows.terminated.iloc[-1]),
        }
        for _, rows in frame.groupby("episode")
    ]
