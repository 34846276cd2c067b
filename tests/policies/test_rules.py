import json

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from cmdpkit.errors import InputError
from cmdpkit.policies.conditions import Condition, in_words, parse
from cmdpkit.policies.rules import RulePolicy

TYPED = """when,action,probability
"wear > 0.5 and site in [""north"", ""a, b""]",repair,1
load is missing,slow,1
(wear <= 0.2 or missing),run,1
always,run,0.25
always,slow,0.75
"""
NAMES, LABELS = ["wear", 'größe "x" and y', "2nd"], ["a", 'say "no"', "a and b", "=1+1"]


@pytest.fixture
def typed(tmp_path):
    (tmp_path / "rules.csv").write_text(TYPED)
    return cmdpkit.read_policy(tmp_path / "rules.csv")


def random_condition(rng):
    or_missing = bool(rng.random() < 0.3)
    if rng.random() < 0.5:
        return Condition(NAMES[rng.integers(2)], ["<=", ">"][rng.integers(2)], rng.normal(), or_missing)
    labels = tuple(rng.choice(LABELS, rng.integers(1, 4), replace=False).tolist())
    return Condition(NAMES[2], ["in", "not in"][rng.integers(2)], labels, or_missing)


def holds(condition, row):
    name, test, value, or_missing = condition
    if pd.isna(row[name]):
        return or_missing
    return (row[name] in value) == (test == "in") if "in" in test else (row[name] > value) == (test == ">")


@pytest.mark.parametrize("seed", range(20))
def test_rules_decide_as_a_plain_reading_does_also_after_they_are_saved(seed, tmp_path):
    rng = np.random.default_rng(seed)
    conditions = [*(tuple(random_condition(rng) for _ in range(rng.integers(1, 5))) for _ in range(5)), ()]
    policy = RulePolicy(actions=tuple("abcdef"), conditions=tuple(conditions), chances=np.eye(6))
    cases = pd.DataFrame(
        np.where(rng.random((200, 2)) < 0.2, np.nan, rng.normal(size=(200, 2))), columns=NAMES[:2]
    )
    cases[NAMES[2]] = rng.choice([*LABELS, "new", None], 200)
    rows = cases.to_dict("records")
    first = [
        next(at for at, rule in enumerate(conditions) if all(holds(each, row) for each in rule))
        for row in rows
    ]
    policy.to_frame().to_csv(tmp_path / "rules.csv", index=False)
    (tmp_path / "rules.jsonl").write_text("\n".join(map(json.dumps, policy.rows())))
    for each in (policy, *(cmdpkit.read_policy(tmp_path / name) for name in ("rules.csv", "rules.jsonl"))):
        for given in (cases, rows):
            chosen = each.predict_proba(given).argmax(axis=1)
            assert [each.actions[at] for at in chosen] == [policy.actions[at] for at in first]


def test_the_first_rule_that_holds_decides(typed):
    assert typed.act({"wear": 0.9, "site": "a, b", "load": None}) == "repair"
    assert typed.act({"wear": 0.9, "site": "south", "load": None}) == "slow"
    assert typed.act({"wear": None, "site": "north", "load": 3}) == "run"
    assert typed.probabilities({"wear": 0.3, "site": "north", "load": 3}) == {"run": 0.25, "slow": 0.75}
    assert str(typed).splitlines()[-1] == "Choose slow (75%) or run (25%)."


def test_a_features_letter_case_does_not_matter_unless_two_columns_fit(typed):
    case = {"Wear": 0.9, "SITE": "north", "load": 1}
    assert typed.act(case) == typed.actions[typed.predict_proba(pd.DataFrame([case])).argmax()] == "repair"
    with pytest.raises(InputError, match="needs 'wear'"):
        typed.act(case | {"WEAR": 0})


def test_a_case_without_a_feature_or_with_text_for_a_number_is_refused(typed):
    with pytest.raises(InputError, match="needs 'site'"):
        typed.act({"wear": 1, "load": 1})
    with pytest.raises(InputError, match="wear"):
        typed.act({"wear": "0,9", "site": "north", "load": 1})


def test_one_page_of_a_download_is_not_taken_for_the_whole_policy(typed, tmp_path):
    page = {"rows": list(typed.rows(slice(2))), "total": len(typed), "next_cursor": "2"}
    (tmp_path / "page.json").write_text(json.dumps(page))
    with pytest.raises(InputError, match="one page of a longer table"):
        cmdpkit.read_policy(tmp_path / "page.json")


def test_conditions_on_one_feature_are_merged_in_words():
    assert in_words(parse("x > 1 and y <= 2 and x > 3 and x <= 5")) == "x > 3 and x <= 5 and y <= 2"


@pytest.mark.parametrize("text", ["x > 0,5", "x > 1 or y > 2", "x = 3", "x > 1.2.3", "x in [a]"])
def test_a_rule_that_could_be_misread_is_refused(text):
    with pytest.raises(InputError, match="cannot be read"):
        parse(text)
