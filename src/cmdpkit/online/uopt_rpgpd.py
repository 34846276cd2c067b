"""UOpt-RPGPD: an optimistic, regularised primal-dual policy gradient that learns from its own episodes.

It follows Kitamura et al. (2024), "A Policy Gradient Primal-Dual Algorithm for Constrained MDPs with
Uniform PAC Guarantees". The presets `paper` and `theory` are Algorithm 1 as printed, whose iterates
approach the optimum from the unsafe side. The default, `safe`, adds a margin that shrinks with the
learner's uncertainty.
"""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from cmdpkit.common.arrays import Floats
from cmdpkit.common.record import Omitted
from cmdpkit.errors import InputError
from cmdpkit.online.job import Learner, online_algorithm
from cmdpkit.online.learners.experience import Experience, Iterate, Setting
from cmdpkit.online.learners.kernels import Rule
from cmdpkit.online.learners.paper_learner import PaperLearner
from cmdpkit.online.learners.safe_learner import SafeLearner
from cmdpkit.online.options import Confidence, OnlineOptions, Scale

Exponent = Annotated[float, Field(gt=0, le=1)]

_PRINTED = {"confidence": 0.9, "regularize": True, "bonus": "uniform_pac", "adjust_rates": True}
PRESETS: dict[str, dict[str, Any]] = {
    "safe": {"confidence": 0.95, "bonus_scale": 1.0, "margin_scale": 1.0},
    "paper": _PRINTED | {"bonus_scale": 1e-3, "alpha_eta": 0.53, "alpha_tau": 0.4},
    "theory": _PRINTED | {"bonus_scale": 1.0, "alpha_eta": 11 / 14, "alpha_tau": 1 / 7},
}
FIXED_RATE = 0.1


class UoptRpgpdOptions(OnlineOptions):
    preset: Literal["safe", "paper", "theory"] = "safe"
    """`safe` aims inside the budgets. `paper` has the experiment's constants, `theory` the theorem's."""
    confidence: Omitted[Confidence] = None
    """The paper's 1 − δ. It sizes the bonus and the margin. The certificate is exact whatever it is."""
    bonus_scale: Omitted[Scale] = None
    """Multiplies the exploration bonus."""
    margin_scale: Omitted[Scale] = None
    """Multiplies the margin that `safe` keeps inside each budget."""
    alpha_eta: Omitted[Exponent] = None
    """For `paper` and `theory`: the learning rate of episode k is (k + 3) to minus this power."""
    alpha_tau: Omitted[Exponent] = None
    """For `paper` and `theory`: the same for the regularisation."""
    regularize: Omitted[bool] = None
    """For `paper` and `theory`: false is the ablation with τ = 0."""
    bonus: Omitted[Literal["uniform_pac", "naive"]] = None
    """For `paper` and `theory`: `naive` is the ablation whose bonus is not Uniform-PAC."""
    adjust_rates: Omitted[bool] = None
    """For `paper` and `theory`: false is the ablation with η = τ = 0.1."""


def preset_of(options: UoptRpgpdOptions) -> dict[str, Any]:
    for name in options.model_dump():
        presets = [preset for preset, constants in PRESETS.items() if name in constants]
        if presets and options.preset not in presets:
            raise InputError(
                f"{name} needs the preset {' or '.join(presets)}, but the preset is {options.preset}",
                field=f"options.{name}",
            )
    return PRESETS[options.preset]


def build_learner(setting: Setting, options: UoptRpgpdOptions) -> Learner:
    constants = PRESETS[options.preset] | options.model_dump()
    if options.preset == "safe":
        data, iterate = Experience.empty(setting), Iterate.first(setting)
        tuning = {name: constants[name] for name in PRESETS["safe"]}
        return SafeLearner(setting=setting, data=data, iterate=iterate, b_gap=options.b_gap, **tuning)

    adjusted, uniform_pac = constants["adjust_rates"], constants["bonus"] == "uniform_pac"
    rate, states = 1.0 if adjusted else FIXED_RATE, len(setting.space.states)
    events = 48 * states**2 * setting.most_actions * setting.horizon if uniform_pac else options.episodes

    def rule(span: Floats) -> Rule:
        return Rule(
            policy_rate=rate,
            dual_rate=rate,
            rate_exponent=constants["alpha_eta"] if adjusted else 0.0,
            regularization=rate if constants["regularize"] else 0.0,
            regularization_exponent=constants["alpha_tau"] if adjusted else 0.0,
            uniform_pac=uniform_pac,
            bonus_scale=constants["bonus_scale"],
            bonus_log=math.log(events / (1 - constants["confidence"])),
            log_actions=math.log(setting.most_actions),
            greatest_multipliers=setting.horizon / setting.b_gaps(options.b_gap, span),
        )

    return PaperLearner(setting, rule)


ALGORITHM = online_algorithm(UoptRpgpdOptions, build_learner, preset_of)
