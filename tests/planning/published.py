"""Other people's models, with optima that HiGHS found and a dual bound confirmed.

Gymnasium's toy-text environments and ICU-Sepsis (Choudhary, Gupta and Thomas) are MIT-licensed. The bus is
Rust's (1987) engine replacement, with the parameters that ruspy estimates for his group 4.
"""

import gymnasium

from cmdpkit.adapters.gymnasium import from_gymnasium
from tests.planning.models import at_most, written

TOTAL = {"type": "total"}


def icu():
    from examples.icu_sepsis_dose import icu_sepsis

    return icu_sepsis(dose=1)[0]


def lake(criterion, holes):
    spec = {"criterion": criterion, "maximize": "reward", "constraints": at_most(holes, "hole")}
    signals = {"hole": lambda outcome: outcome.terminated and not outcome.reward}
    return from_gymnasium(gymnasium.make("FrozenLake8x8-v1"), spec, signals)


def cliff(**spec):
    signals = {
        "edge": lambda outcome: 25 <= outcome.state <= 34,
        "falls": lambda outcome: outcome.reward == -100,
        "steps": lambda outcome: 1,
    }
    return from_gymnasium(gymnasium.make("CliffWalkingSlippery-v1"), {"criterion": TOTAL} | spec, signals)


def taxi():
    spec = {
        "criterion": TOTAL,
        "maximize": "reward",
        "constraints": at_most(5.2, "row2") + at_most(0, "illegal"),
    }
    signals = {
        "row2": lambda outcome: outcome.state // 100 == 2,
        "illegal": lambda outcome: outcome.reward == -10,
    }
    return from_gymnasium(gymnasium.make("Taxi-v4", is_rainy=True), spec, signals)


def bus(criterion, high_mileage, replaced):
    rows = [
        (miles, action, min(kept + driven, 89), count / 4292, cost, miles >= 60, action == "replace")
        for miles in range(90)
        for action, kept, cost in (("keep", miles, 0.002293 * miles), ("replace", 0, 10.075))
        for driven, count in enumerate((1682, 2555, 55))
    ]
    constraints = at_most(high_mileage, "high_mileage") + at_most(replaced, "replaced")
    signals = "cost", "high_mileage", "replaced"
    return written(rows, criterion, signals=signals, minimize="cost", constraints=constraints)


PUBLISHED = {
    "ICU-Sepsis": (icu, 0.871718342),
    "FrozenLake, discounted": (lambda: lake({"type": "discounted", "gamma": 0.99}, 0.02), 0.404328899),
    "FrozenLake, 100 steps": (lambda: lake({"type": "finite_horizon", "horizon": 100}, 0.05), 0.62087342),
    "Cliff": (
        lambda: cliff(maximize="reward", constraints=at_most(2, "edge") + at_most(0.01, "falls")),
        -76.435703,
    ),
    "Cliff, with a tie": (lambda: cliff(minimize="steps", constraints=at_most(0.1, "falls")), 64.70917591),
    "Taxi": (taxi, 3.946366414),
    "Bus, discounted": (lambda: bus("patient", 500, 110), 1699.160939828),
    "Bus, average": (lambda: bus("average", 0.05, 0.011), 0.170548293),
}
