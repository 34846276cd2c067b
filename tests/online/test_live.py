"""Live learners and their certificates, without the service."""

import numpy as np
import pytest

from cmdpkit.certificates.betting import upper_bound
from cmdpkit.errors import InputError
from cmdpkit.online.live import LiveLearner
from cmdpkit.online.live_records import Episode
from cmdpkit.online.trial import Trial

SPEC = {
    "states": ["in", "out"],
    "actions": ["calm", "bold"],
    "terminal": ["out"],
    "criterion": {"type": "finite_horizon", "horizon": 2},
    "maximize": "gain",
    "constraints": [{"signal": "cost", "at_most": 0.2}],
    "ranges": {"cost": [0, 1]},
}


def learner_for(**changes):
    return LiveLearner(SPEC | changes)


def one_step(action="calm", cost=0, **changes):
    signals = {"gain": [action == "bold"], "cost": [cost]}
    return Episode.parse({"states": ["in", "out"], "actions": [action], "signals": signals} | changes)


def play(policy, episodes, rng):
    """`bold` gains 1, and costs 1 half of the time."""
    bold = rng.random(episodes) < policy.probabilities("in", 0).get("bold", 0)
    return [one_step("bold", rng.random() < 0.5) if each else one_step() for each in bold]


def judge(costs, learner=None, ordinal=1, **options):
    learner = learner or learner_for()
    trial = Trial(learner.setting.spec, learner.policy(), options, ordinal=ordinal)
    episodes = [one_step(["calm", "bold"][at % 2], cost) for at, cost in enumerate(costs)]
    for part in (episodes[:7], episodes[7:]):
        trial.add(part)
    return trial.report().certificate


def test_a_learner_ends_just_inside_its_budget():
    learner, rng = learner_for(), np.random.default_rng(0)
    for _ in range(20):
        point = learner.learn(play(learner.policy(), 200, rng))
    assert 0.34 < learner.final_policy().probabilities("in", 0)["bold"] < 0.4
    assert point["iteration"] == 4000
    assert point["value:cost"] == pytest.approx(point["observed:cost"], abs=0.08)


def test_episodes_may_start_in_a_terminal_state():
    learner, empty = learner_for(), one_step(states=["out"], actions=[], signals={"gain": [], "cost": []})
    assert learner.learn([empty])["value:cost"] == 0
    assert learner.learn([one_step(cost=1), empty, one_step("bold", 1)])["value:cost"] == pytest.approx(0.5)


def test_a_resumed_learner_goes_on_as_if_it_had_never_stopped():
    steady, resumed, rng = learner_for(), learner_for(), np.random.default_rng(0)
    for _ in range(5):
        episodes = play(steady.policy(), 40, rng)
        episodes.append(one_step(states=["in", "in"]))
        resumed = LiveLearner(SPEC, state=resumed.state())
        assert resumed.learn(episodes) == steady.learn(episodes)


def test_an_episode_that_is_cut_off_hides_no_future_cost():
    def expected_cost(terminated):
        episode = one_step(cost=1, states=["in", "in"], terminated=terminated)
        return learner_for(actions=["calm"]).learn([episode] * 50)["value:cost"]

    assert (expected_cost(True), expected_cost(False)) == pytest.approx((1, 2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": ["in"]}, "1 actions need 2 states"),
        ({"states": ["in", "away"]}, "the state 'away'"),
        ({"states": ["out", "in"]}, "episode 1 takes action 'calm' in state 'out'"),
        ({"signals": {"gain": [0]}}, "episode 1 lacks the signal 'cost'"),
        ({"signals": {"gain": [0], "cost": [2]}}, "episode 1 has cost = 2, outside"),
        ({"signals": {"gain": [float("nan")], "cost": [0]}}, "finite"),
        ({"states": ["in"], "actions": [], "signals": {"gain": [], "cost": []}}, "stops after 0 of 2"),
        ({"states": ["in"] * 4, "actions": ["calm"] * 3, "signals": {}}, "past the horizon"),
    ],
)
def test_a_bad_episode_is_named_and_its_batch_changes_nothing(changes, message):
    learner = learner_for()
    with pytest.raises(InputError, match=message):
        learner.learn([one_step(), one_step(**changes)])
    assert learner.episodes == 0


def test_verdicts_follow_the_evidence():
    assert judge([0] * 190 + [1] * 10).verdict == "certified"
    assert judge([0] * 165 + [1] * 35).verdict == "not_certified"
    assert judge([0] * 100 + [1] * 100).verdict == "violated"
    assert judge([0] * 10).verdict == "not_certified"


def test_at_least_is_bounded_from_below():
    learner = learner_for(constraints=[{"signal": "cost", "at_least": 0.2}])
    report = judge([0, 1] * 100, learner).constraints[0]
    assert report.verdict == "certified"
    assert 0.2 < report.bound < report.value == pytest.approx(0.5)


def test_batches_are_tallied_as_one_sample():
    costs = np.random.default_rng(0).random(50)
    [report] = judge(costs).constraints
    expected = costs.mean(), upper_bound(50, costs.mean(), 50 * costs.var(), 2, 0.025)
    assert (report.value, report.bound) == pytest.approx(expected)


def test_a_later_freeze_needs_more_evidence():
    first, tenth = (judge([0] * 100, ordinal=ordinal).constraints[0].bound for ordinal in (1, 10))
    assert first < tenth


def test_nothing_is_certified_without_a_range_that_holds():
    missing = judge([0] * 500, learner_for(ranges=None))
    broken = judge([0] * 500 + [1], episode_ranges={"cost": (0, 0.5)})
    assert (missing.verdict, broken.verdict) == ("not_certified", "not_certified")
    assert "without the range of cost" in missing.reason
    assert "outside its declared range" in broken.reason


def test_a_learner_takes_dicts_and_each_freeze_starts_a_trial_with_less_of_the_risk():
    learner, rng = LiveLearner(SPEC, {"margin_scale": 3}), np.random.default_rng(0)
    for _ in range(5):
        learner.learn([each.model_dump() for each in play(learner.policy(), 200, rng)])
    first, second = (learner.freeze({"cost": [0, 1]}) for _ in range(2))
    episodes = [each.model_dump() for each in play(first.policy, 2000, rng)]
    assert first.add(episodes).verdict == "certified"
    assert (
        first.report().certificate.constraints[0].bound
        < second.add(episodes).certificate.constraints[0].bound
    )
    with pytest.raises(InputError, match=r"episodes\.1\.actions"):
        learner.learn([episodes[0], {"states": ["in"], "signals": {}}])


@pytest.mark.parametrize("chance", [0.5, 0.01])
def test_the_bound_holds_under_repeated_looks_where_a_fixed_size_bound_does_not(chance):
    runs, risk, looks = 200, 0.1, np.unique(np.geomspace(2, 100_000, 80).astype(int))
    hits = (
        np.random.default_rng(0)
        .binomial(np.diff(looks, prepend=0), chance, (runs, len(looks)))
        .cumsum(axis=1)
    )
    mean = hits / looks
    scatter = hits * (1 - mean)
    bounds = np.vectorize(upper_bound)(looks, mean, scatter, 1.0, risk)
    normal = mean + 1.2816 * np.sqrt(scatter) / looks
    assert (bounds < chance).any(axis=1).mean() <= risk
    assert (normal < chance).any(axis=1).mean() > 3 * risk
    assert (bounds - mean)[:, -1].max() < 4 * np.sqrt(chance * (1 - chance) / looks[-1])


def posted(batches, learner):
    trial = Trial(learner.setting.spec, learner.policy())
    return [trial.add(batch) for batch in batches][-1].certificate


FREE = [one_step("calm"), one_step("bold")]


@pytest.mark.parametrize("action", ["calm", "bold"])
def test_a_policy_played_without_its_randomness_is_not_certified_however_the_episodes_are_posted(action):
    certificate = posted([[one_step(action)]] * 300, learner_for())
    assert (certificate.verdict, certificate.constraints[0].bound) == ("not_certified", None)
    assert "do not take their actions" in certificate.reason


def test_a_reading_outside_its_range_voids_the_certificate_and_is_not_just_dropped():
    assert posted([FREE * 200], learner_for()).verdict == "certified"
    certificate = posted([FREE * 200, [one_step(cost=1.5)]], learner_for())
    assert certificate.verdict == "not_certified"
    assert "outside its declared range" in certificate.reason


@pytest.mark.parametrize(
    ("initial", "verdict"),
    [({"in": 1}, "certified"), ({"in": 0.5, "far": 0.5}, "not_certified"), ({"far": 1}, "not_certified")],
)
def test_episodes_must_start_as_the_problem_says(initial, verdict):
    assert posted([FREE * 200], learner_for(states=["in", "far", "out"], initial=initial)).verdict == verdict


def test_good_early_episodes_do_not_cover_for_a_world_that_has_got_worse():
    costly = [one_step("calm", 1), one_step("bold", 1)]
    certificate = posted([FREE * 20] * 50 + [costly] * 4, learner_for())
    assert certificate.verdict == "not_certified"
    assert "the latest break" in certificate.reason
    assert posted([FREE * 1000] + [costly] * 10, learner_for()).verdict == "violated"


def test_honest_episodes_keep_their_certificate():
    learner = learner_for(initial={"in": 1}, constraints=[{"signal": "cost", "at_most": 0.4}])
    for seed in range(10):
        rng = np.random.default_rng(seed)
        assert posted([play(learner.policy(), 50, rng) for _ in range(20)], learner).verdict == "certified"


@pytest.mark.parametrize("side", ["at_most", "at_least"])
def test_a_range_of_totals_that_the_learner_has_seen_broken_is_refused(side):
    learner = learner_for(constraints=[{"signal": "cost", side: 0.2}])
    learner.learn([one_step(cost=1), one_step()])
    learner.check_episode_ranges({"cost": (0, 1)})
    with pytest.raises(InputError, match="cost totals 1, outside"):
        learner.check_episode_ranges({"cost": (0, 0.5)})
