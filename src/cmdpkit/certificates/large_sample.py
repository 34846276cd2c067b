"""The large-sample bound on a fixed policy's cost: a normal interval, widened for what the rows may hide.

An estimate J has the standard error σ. An outcome that n rows never showed can still have the probability
log(1/δ)/n. That moves J by at most R, which is log(1/δ) times the `jump` that one such row would cause. The
bound is

    J + ((zσ/(1 − c))ᵖ + Rᵖ)^(1/p) + (2z² + 1)/6 · κ₃/σ².

The last term is Edgeworth's correction for a studentised mean with the third cumulant κ₃. The feedback c
corrects for errors that raise the occupancy of the very pairs that they are in, as when the way out of a
costly state was seen only a few times. R is all of the margin when σ is 0, and fades as σ grows. The power p
is 4, or 3 at a very high confidence: the tests work out that the bound then holds for a normal error plus a
rare outcome of any rate.
"""

from dataclasses import dataclass, replace
from math import log
from typing import Self

import numpy as np
from scipy.special import ndtri

from cmdpkit.common.arrays import Floats, shares_of

# The normal quantile is taken at this share of δ. The rest is left for what the approximation misses.
NORMAL_SHARE = 0.6


@dataclass(frozen=True, kw_only=True, eq=False)
class Moments:
    """What the bound needs to know of the estimates of I costs."""

    value: Floats
    allowance: Floats
    """What is added for actions and states that the rows do not support, and for a model's own error."""
    error: Floats
    """σ"""
    jump: Floats
    skew: Floats
    """κ₃/σ², where it is positive."""
    feedback: Floats
    """c"""

    def upper(self, delta: float) -> Floats:
        return self.value + self.allowance + margin(self.error, self.jump, self.skew, self.feedback, delta)

    def grown(self, factor: float) -> Self:
        """As if so many times the rows had shown the same."""
        slowly = {name: getattr(self, name) / factor**0.5 for name in ("error", "feedback")}
        return replace(
            self, **slowly, **{name: getattr(self, name) / factor for name in ("allowance", "jump", "skew")}
        )

    def plus(self, weight: Floats, other: "Moments", covariance: Floats) -> "Moments":
        """Of this cost plus a multiple of another. Only the errors are allowed to cancel."""
        variance = self.error**2 + (weight * other.error) ** 2 + 2 * weight * covariance
        summed = ("value", "allowance", "jump", "skew")
        return Moments(
            error=np.sqrt(variance.clip(min=0)),
            feedback=np.maximum(self.feedback, (weight > 0) * other.feedback),
            **{name: getattr(self, name) + weight * getattr(other, name) for name in summed},
        )


def margin(error: Floats, jump: Floats, skew: Floats, feedback: Floats, delta: float) -> Floats:
    """The bound less J, from σ, the largest jump, κ₃/σ² and c."""
    z, power = -ndtri(NORMAL_SHARE * delta), 4 if delta >= 0.001 else 3
    damping = 1 - z * feedback
    normal = shares_of(z * error, damping, np.inf)
    return (normal**power + (log(1 / delta) * jump) ** power) ** (1 / power) + (2 * z**2 + 1) / 6 * skew
