"""The chance with which a logged action was chosen."""

import numpy as np
import pandas as pd
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.preview import preview_table

LOG = "episode,step,state,action,reward,propensity\n1,1,b,y,2,25%\n1,2,c,,,\n1,0,a,x,1,1\n"


@pytest.mark.parametrize(
    "name", ["propensity", "pscore", "Propensity Score", "action_prob", "behavior_probability"]
)
def test_a_propensity_follows_its_row_and_is_no_signal(log_from, tmp_path, name):
    log = log_from(LOG.replace("propensity", name), last_row="truncated")
    assert (log.propensity.tolist(), list(log.signals)) == ([1, 0.25], ["reward"])
    assert read_log(pd.DataFrame(log.columns())).propensity.tolist() == [1, 0.25]
    preview = preview_table(tmp_path / "table")
    assert (preview.mapping["propensity"], preview.signals) == (name, ["reward"])


@pytest.mark.parametrize("cell", ["0", "-0.1", "1.01", "", "inf", "high"])
def test_a_propensity_is_above_0_and_at_most_1(log_from, cell):
    with pytest.raises(InputError, match="row 2, column 'propensity'"):
        log_from(LOG.replace("25%", cell), last_row="truncated")


def test_the_mapping_says_which_column_is_the_propensity_or_that_none_is(log_from):
    text = "state,action,next_state,propensity,mu\na,x,a,7,0.5\n"
    log = log_from(text, columns={"propensity": None})
    assert (log.propensity, list(log.signals)) == (None, ["propensity", "mu"])
    assert log_from(text, columns={"propensity": "mu"}).propensity.tolist() == [0.5]


@pytest.mark.parametrize("chances", [(0.2, 0.2), (0.8, 0.8), (0.1, 0.9), (0.001, 0.1)])
def test_the_chance_of_treatment_is_not_taken_for_the_chance_of_the_logged_action(chances):
    rng = np.random.default_rng(0)
    score = rng.uniform(*chances, 4_000)
    treated = rng.random(4_000) < score
    frame = pd.DataFrame({"state": 0, "action": np.where(treated, "drug", "none"), "next_state": 0})
    with pytest.raises(InputError, match="the chance of 'drug' in every row"):
        read_log(frame.assign(propensity_score=score))
    own = np.where(treated, score, 1 - score)
    assert read_log(frame.assign(propensity_score=own)).propensity.tolist() == own.tolist()
