"""The options that the algorithms on a log share, and the checks of a request that has a log."""

from typing import Annotated, Literal

from pydantic import Field

from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.space import NO_PAIR
from cmdpkit.errors import InputError
from cmdpkit.offline.study.promises import check_promises
from cmdpkit.tasks.instance import Instance

CRITERIA = ("discounted", "total")
MAX_PSI = 1e12

Psi = Annotated[float, Field(ge=1, le=MAX_PSI)]


class CertificateOptions(Record):
    confidence: Annotated[float, Field(ge=0.5, le=0.999999)] = 0.95
    """How sure a verdict from a log must be."""
    basis: Literal["large_sample", "finite_sample"] = "large_sample"
    """`large_sample` rests on a normal approximation. `finite_sample` does not, and needs far more data."""
    max_episode_length: Omitted[Annotated[int, Field(ge=1, le=10**9)]] = None
    """A promise: the most steps that an episode can last, however one acts."""
    max_mean_remaining_steps: Omitted[Annotated[float, Field(ge=1, le=10**9)]] = None
    """A promise: from any state, however one acts, an episode has on average at most this many steps left.
    Under `total`, nothing is certified without one of these two promises or the spec's `episode_ranges`."""


class LearningOptions(CertificateOptions):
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
    allowed = instance.space.find(log.state, log.action) != NO_PAIR
    if not allowed.any():
        raise InputError("no row of the log takes an action that the problem allows", field="dataset_id")
    if criterion == "total" and not log.terminated[allowed].any():
        raise InputError(
            "the total criterion needs episodes that end, and none in the log does: mark their last rows as "
            "terminated, list the final states under terminal, or use a discount",
            field="criterion",
        )
    check_promises(instance, options.max_episode_length, options.max_mean_remaining_steps)
