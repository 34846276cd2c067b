"""A bound on a mean that holds at all sample sizes at once, so it may be looked at after every sample.

Let independent samples x be at most G, with a mean of m or more, and let ξ = (m − x)/(G − m) ≥ −1. For a
stake λ in [0, 1), the wealth Π(1 + λξ) is a non-negative supermartingale, so by Ville's inequality it ever
reaches 1/δ with probability at most δ. Fan's inequality, ln(1 + λξ) ≥ λξ − ψξ² with ψ = −ln(1 − λ) − λ,
bounds the wealth from below using only the samples' count, mean and scatter. The least m that this rules
out is the root of a quadratic. δ is shared among a fixed set of stakes, and the best of their bounds is
taken.
"""

import math

import numpy as np

# The best stake is about 3·range/(deviation·√n) or more, so these serve up to 10⁹ samples.
STAKES = 0.8 / 2.0 ** np.arange(14)


def upper_bound(count: int, mean: float, scatter: float, greatest: float, risk: float) -> float:
    """The chance that the true mean is ever above this is at most `risk`. `scatter` is Σ(x − mean)²."""
    room = greatest - mean
    if count == 0 or room <= 0:
        return greatest
    penalty, log_wealth = -np.log1p(-STAKES) - STAKES, math.log(len(STAKES) / risk)
    # With t = (m − mean)/room, m is ruled out where a·t² − b·t + c ≤ 0.
    a = (STAKES + penalty) * count + log_wealth
    b = STAKES * count + 2 * log_wealth
    c = penalty * (math.sqrt(scatter) / room) ** 2 + log_wealth
    real = b**2 >= 4 * a * c
    roots = 2 * c[real] / (b[real] + np.sqrt((b**2 - 4 * a * c)[real]))
    return mean + room * float(roots.min(initial=1.0))
