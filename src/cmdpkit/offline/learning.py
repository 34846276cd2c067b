"""From a log of any kind to a policy and its certificate.

1. Split the log into training rows and held-out rows.
2. Train for a policy whose bound is forecast to fit the budgets, and test what the bound assumes.
3. Lay a path of candidates around that policy, and test them in order on the held-out rows.
4. If even the first fails, learn a cautious policy from all the rows, and say what would have helped.
5. Offer a bolder policy too, if it is clearly better.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic

from cmdpkit.common.arrays import Flags
from cmdpkit.offline.fallback import Fallback
from cmdpkit.offline.judging.aims import ForCertificate, WithCaution
from cmdpkit.offline.judging.assumptions import checked
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.judging.importance import ImportanceEstimator
from cmdpkit.offline.judging.judgement import Judgement, judge, last_certified
from cmdpkit.offline.report.best_guess import guess_beside_certified, guess_beside_fallback
from cmdpkit.offline.report.result import report_fallback, report_judgement, with_standing
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CertificateOptions
from cmdpkit.offline.study.protocols import Aim, P, Study, Trainer
from cmdpkit.results.result import Result
from cmdpkit.tasks.interface import Answer

# With no certificate to earn, a policy stays this many standard errors inside each budget.
CAUTION = 2.25
# A best guess stays this many inside, and has this many tries to keep the budgets on the held-out rows.
GUESS, GUESSES = 0.5, 3
SWITCHED = "The certificate rests on the propensities, which need no Markov assumption."


def evidence_on(
    study: Study[P], options: CertificateOptions, part: Flags, near: P, risk_share: float = 1.0
) -> Evidence[P]:
    """What these rows can prove about policies like `near`, with its assumptions tested."""
    if options.basis == "importance":
        estimator = ImportanceEstimator(study, part, options.max_episode_length)
        return checked(Evidence(study.instance.spec, options, estimator, risk_share), study.log, near)
    evidence = Evidence(study.instance.spec, options, study.estimator(part, options.basis, near), risk_share)
    return checked(evidence, study.log, near)


def without_markov(study: Study[P], evidence: Evidence[P]) -> CertificateOptions | None:
    """The options for the importance basis, if the log has refuted another and can serve that one."""
    log, options = study.log, evidence.options
    can_serve = log.propensity is not None and log.episode_first is not None and options.basis != "importance"
    return options.model_copy(update={"basis": "importance"}) if evidence.refutation and can_serve else None


def switched(result: Result, refuted: Evidence[P]) -> Result:
    return result.model_copy(update={"notes": [f"{SWITCHED} {refuted.refutation}", *result.notes]})


@dataclass(frozen=True, eq=False, repr=False)
class Attempt(Generic[P]):
    """At a certificate, on one basis."""

    study: Study[P]
    trainer: Trainer[P]
    options: CertificateOptions
    risk_share: float = 1.0

    @cached_property
    def forecasts(self) -> Evidence[P]:
        study, options = self.study, self.options
        if options.basis == "importance":
            estimator = ImportanceEstimator(study, study.split.training, options.max_episode_length)
            return Evidence(study.instance.spec, options, estimator, self.risk_share)
        return Evidence(
            study.instance.spec, options, study.forecaster(self.trainer, options.basis), self.risk_share
        )

    @cached_property
    def cautious(self) -> WithCaution:
        return WithCaution(self.forecasts.sides, CAUTION)

    @cached_property
    def held_out(self) -> Evidence[P]:
        near = self.trainer.policy(self._first_aim)
        return evidence_on(self.study, self.options, self.study.split.held_out, near, self.risk_share)

    @cached_property
    def aim(self) -> ForCertificate[P] | None:
        """None if no policy could be certified."""
        aim, held_out = self._first_aim, self.held_out
        if not isinstance(aim, ForCertificate) or held_out.refutation:
            return None
        if held_out.allowance is None:
            return aim
        return replace(aim, evidence=replace(aim.evidence, allowance=held_out.allowance))

    @cached_property
    def tested(self) -> Judgement[P] | None:
        return last_certified(self.trainer.path(self.aim), self.held_out) if self.aim else None

    @property
    def is_certified(self) -> bool:
        return self.tested is not None and self.tested.verdict == "certified"

    @cached_property
    def _first_aim(self) -> Aim[P]:
        forecasts, training = self.forecasts, self.study.split.training.mean()
        if not (forecasts.budgets and forecasts.boundable(forecasts.sides).all()):
            return self.cautious
        return ForCertificate(
            forecasts.sides, forecasts, (1 - training) / training if 0 < training < 1 else 1.0
        )


def learn(study: Study[P], options: CertificateOptions, curves: CurveWriter) -> Answer:
    return answer_of(*best_attempt(study, options), curves)


def best_attempt(
    study: Study[P], options: CertificateOptions, risk_share: float = 1.0
) -> tuple[Attempt[P], Attempt[P]]:
    """The attempt that decides, and the one on the basis that was asked for."""
    asked = Attempt(study, study.trainer(study.split.training), options, risk_share)
    if (other := without_markov(study, asked.held_out)) and (
        again := replace(asked, options=other)
    ).is_certified:
        return again, asked
    return asked, asked


def answer_of(attempt: Attempt[P], asked: Attempt[P], curves: CurveWriter) -> Answer:
    study, trainer, tested = attempt.study, attempt.trainer, attempt.tested
    if tested is not None and attempt.is_certified:
        result, policy, guess = _certified(attempt, tested)
    else:
        result, policy, guess = _uncertified(attempt)
    certificate = result.certificate.model_copy(update={"verify": trainer.rounds()})
    result = with_standing(result.model_copy(update={"certificate": certificate}))
    curves.finish(result, trainer.choices())
    chosen = {name: value for name, value in trainer.choices().items() if hasattr(attempt.options, name)}
    return Answer(
        result if attempt is asked else switched(result, asked.held_out),
        study.export(policy),
        attempt.options.model_copy(update=chosen),
        {"best_guess": study.export(guess)} if result.best_guess else {},
    )


def _certified(attempt: Attempt[P], tested: Judgement[P]) -> tuple[Result, P, P]:
    """The result, its policy, and its best guess if it has one."""
    study, held_out = attempt.study, tested.evidence
    aim, trainer = replace(attempt.cautious, standard_errors=GUESS), attempt.trainer
    for _ in range(GUESSES):
        estimate = held_out.estimator.estimate(guess := trainer.policy(aim))
        report = guess_beside_certified(held_out, estimate, tested.estimate, len(study.log))
        excess = estimate.value(aim.sides) - held_out.sides.limit
        if report is None or (excess <= 0).all():
            break
        # The training rows flattered it, so it is learned again with room for that.
        room = (excess > 0) * (excess + GUESS * estimate.wary_error(aim.sides))
        aim, report = replace(aim, optimism=aim.optimism + room), None
    return (
        report_judgement(study, tested, "learned").model_copy(update={"best_guess": report}),
        tested.policy,
        guess,
    )


def _uncertified(attempt: Attempt[P]) -> tuple[Result, P, P]:
    """The training rows' cautious policy gets no second try at a certificate, but can be shown to violate."""
    study, trainer = attempt.study, attempt.trainer
    pilot = judge(attempt.held_out, trainer.policy(attempt.cautious))
    if pilot.verdict == "violated":
        return report_judgement(study, pilot, "learned"), pilot.policy, pilot.policy
    fallback = Fallback(study, pilot, trainer.estimator.estimate(pilot.policy))
    policy, estimate = fallback.policy(CAUTION)
    values = fallback.values(estimate)
    result = report_fallback(study, attempt.tested or pilot, pilot.estimate, fallback.evidence, values)
    if not pilot.evidence.budgets or pilot.evidence.refutation or not estimate.informative:
        return result, policy, policy
    guess, bolder = fallback.policy(GUESS)
    rows = round(len(study.log) / (1 - study.split.training_share))
    report = guess_beside_fallback(fallback.evidence, bolder, estimate, values, rows)
    return result.model_copy(update={"best_guess": report}), policy, guess
