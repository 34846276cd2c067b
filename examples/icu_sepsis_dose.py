"""Treat sepsis under a budget on vasopressors, learning only from a log of clinicians' decisions.

The stays are simulated with ICU-Sepsis (Choudhary, Gupta and Thomas, 2024; MIT licence), which needs
`pip install icu-sepsis`. It is a benchmark, and says nothing about how to treat a patient. The problem
holds the simulator's model, so the result also shows the policy's true values.
"""

import numpy as np
from icu_sepsis.envs.sepsis import ICUSepsisEnv

import cmdpkit

TERMINAL = [713, 714, 715]
DOSE_LEVELS = 5
# In the simulator this holds from every state, however one treats.
PROMISE = {"max_mean_remaining_steps": 32}


def icu_sepsis(dose: float = 1.0) -> tuple[cmdpkit.Problem, cmdpkit.Problem, cmdpkit.Policy]:
    """The problem, the same with every action allowed, and the clinicians' policy, which needs that."""
    environment = ICUSepsisEnv()
    dynamics = environment.dynamics
    transitions = dynamics["tx_mat"].swapaxes(0, 1)
    actions, states, _ = transitions.shape
    signals = {
        "survived": dynamics["r_mat"].swapaxes(0, 1),
        "vaso": np.tile(np.arange(actions) % DOSE_LEVELS, (states, 1)),
    }
    spec = {
        "states": states,
        "criterion": {"type": "total"},
        "initial": dict(enumerate(dynamics["d_0"].tolist())),
        "terminal": TERMINAL,
        "maximize": "survived",
        "constraints": [{"signal": "vaso", "at_most": dose}],
        "ranges": {"survived": (0, 1)},
        "prices": {"vaso": {action: action % DOSE_LEVELS for action in range(actions)}},
    }
    admissible = {"allowed": {state: list(some) for state, some in enumerate(dynamics["admissible_actions"])}}
    problem = cmdpkit.from_arrays(transitions, signals, spec | admissible, layout="pymdptoolbox")
    ward = cmdpkit.from_arrays(transitions, signals, spec, layout="pymdptoolbox")
    space = ward.space()
    clinicians = cmdpkit.Policy.from_pairs(
        space, environment.expert_policy[space.pair_state, space.pair_action]
    )
    return problem, ward, clinicians


def main() -> cmdpkit.Solution:
    problem, ward, clinicians = icu_sepsis()
    log = cmdpkit.sample_log(ward, clinicians, episodes=170_000)
    solution = cmdpkit.solve(problem, log, options=PROMISE)
    print(solution)
    return solution


if __name__ == "__main__":
    main()
