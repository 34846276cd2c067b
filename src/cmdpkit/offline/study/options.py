"""The options that the algorithms on a log share, and the checks of a request that has a log."""

from typing import Annotated, Literal

from pydantic import Field

from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.space import NO_PAIR
from cmdpkit.errors import InputError
from cmdpkit.limits import check_limit
from cmdpkit.offline.study.promises import check_promises
from cmdpkit.tasks.instance import Instance

CRITERIA = ("discounted", "finite_horizon", "total")
MAX_PSI = 1e12
MAX_LEAVES = 512
# Each step of a horizon has its own counts.
MAX_PAIR_STEPS = 5_000_000

Psi = Annotated[float, Field(ge=1, le=MAX_PSI)]


class CertificateOptions(Record):
    confidence: Annotated[float, Field(ge=0.5, le=0.999999)] = 0.95
    """How sure a verdict from a log must be."""
    basis: Literal["large_sample", "finite_sample", "importance"] = "large_sample"
    """`large_sample` rests on a normal approximation. `finite_sample` does not, and needs far more data.
    `importance` weighs whole episodes by their propensities, and assumes no Markov property."""
    max_episode_length: Omitted[Annotated[int, Field(ge=1, le=10**9)]] = None
    """A promise: the most steps that an episode can last, however one acts."""
    max_mean_remaining_steps: Omitted[Annotated[float, Field(ge=1, le=10**9)]] = None
    """A promise: from any state, however one acts, an episode has on average at most this many steps left.
    Under `total`, nothing is certified without one of these two promises or the spec's `episode_ranges`."""


class LearningOptions(CertificateOptions):
    deterministic: bool = False
    """The policy takes one action in each state."""


class TreeOptions(LearningOptions):
    max_rules: Annotated[int, Field(ge=1, le=MAX_LEAVES)] = 32
    """With features, the most leaves of the tree."""


class EngineOptions(LearningOptions):
    gradient: Literal["counts", "sample"] = "counts"
    """`counts` solves the paper's problem with exact gradients. `sample` is its Algorithm 1, a row a step."""
    iterations: Annotated[int, Field(ge=1, le=10**10)] = 10**7
    """With `sample`, the steps of each run of Algorithm 1."""
    steps: Literal["default", "theorem"] = "default"
    """With `sample`, the step sizes. The theorem's are far slower."""
    epsilon: Omitted[Annotated[float, Field(ge=1e-12, le=1e15)]] = None
    """The paper's ε, in the objective's units. By default the largest that its theorems allow."""
    slater: Omitted[Annotated[float, Field(ge=1e-6, le=1)]] = None
    """The paper's φ, if it is known. The margin on each budget is then at least the theorem's κ."""


def check_log(instance: Instance, options: CertificateOptions) -> None:
    log, criterion = instance.log, instance.spec.criterion.type
    assert log is not None
    if criterion not in CRITERIA:
        raise InputError(
            f"a log needs the criterion {' or '.join(CRITERIA)}, but the problem's is {criterion}",
            field="dataset_id",
        )
    _check_basis(instance, options)
    if not (log.terminated | ~log.censored).any():
        raise InputError(
            "no row of the log says what came next, so it can serve only single decisions: use the criterion "
            "finite_horizon with a horizon of 1, or add episode and step columns",
            field="criterion",
        )
    if log.features is None:
        steps = (instance.spec.horizon or 0) * instance.space.pairs
        check_limit("steps × states × actions to learn", steps, MAX_PAIR_STEPS, field="criterion.horizon")
    allowed = instance.space.find(log.state * (log.features is None), log.action) != NO_PAIR
    if not allowed.any():
        raise InputError("no row of the log takes an action that the problem allows", field="dataset_id")
    if criterion == "total" and not log.terminated[allowed].any():
        raise InputError(
            "the total criterion needs episodes that end, and none in the log does: mark their last rows as "
            "terminated, list the final states under terminal, or use a discount",
            field="criterion",
        )
    check_promises(instance, options.max_episode_length, options.max_mean_remaining_steps)


def check_states(instance: Instance, options: CertificateOptions) -> None:
    if instance.log is not None and instance.log.features is not None:
        raise InputError(
            "DPDL needs labelled states, and this log has features: use policy-tree", field="algorithm"
        )
    check_log(instance, options)


def _check_basis(instance: Instance, options: CertificateOptions) -> None:
    log, fault = instance.log, None
    assert log is not None
    if options.basis == "finite_sample" and log.features is not None:
        fault = "needs labelled states; with features, the finite-sample basis is importance"
    elif options.basis == "importance" and log.propensity is None:
        fault = "needs a log with a propensity column"
    elif options.basis == "importance" and log.episode_first is None:
        fault = "needs a log of whole episodes, and these rows have no order"
    if fault:
        raise InputError(f"the basis {options.basis} {fault}", field="options.basis")
