"""OptPrimalDual-CMDP (Efroni, Mannor and Pirotta 2020, Algorithm 4), the baseline of UOpt-RPGPD's paper.

It is the same loop with no regularisation, a bonus that grows with ln K, and rates fixed for K episodes. Its
guarantee is about regret. The last iterate, which is returned, may oscillate and keeps no margin.
"""

import math

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.online.job import online_algorithm
from cmdpkit.online.learners.experience import Setting
from cmdpkit.online.learners.kernels import Rule
from cmdpkit.online.learners.paper_learner import PaperLearner
from cmdpkit.online.options import Confidence, OnlineOptions, Scale

# The policy's rate falls with b_gap, so the tiny default of UOpt-RPGPD would stop it from learning.
B_GAP_SHARE = 0.25


class OptPrimalDualOptions(OnlineOptions):
    confidence: Confidence = 0.9
    """The paper's 1 − δ, which sizes the bonus. The certificate is exact whatever it is."""
    bonus_scale: Scale = 1e-3
    """Multiplies the exploration bonus."""


def build_learner(setting: Setting, options: OptPrimalDualOptions) -> PaperLearner:
    horizon, episodes, log_actions = setting.horizon, options.episodes, math.log(setting.most_actions)

    def rule(span: Floats) -> Rule:
        rho = float(np.max(horizon / setting.b_gaps(options.b_gap, span, B_GAP_SHARE), initial=0))
        return Rule(
            policy_rate=math.sqrt(2 * log_actions / episodes) / (horizon * (1 + len(span) * rho)),
            dual_rate=rho / (horizon * math.sqrt(max(len(span), 1) * episodes)),
            bonus_scale=options.bonus_scale,
            bonus_log=math.log(episodes / (1 - options.confidence)),
            log_actions=log_actions,
            greatest_multipliers=np.full(len(span), rho),
        )

    return PaperLearner(setting, rule)


ALGORITHM = online_algorithm(OptPrimalDualOptions, build_learner)
