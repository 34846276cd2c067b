"""Problems from stormpy's models, against Storm's own answers."""

import pytest
from pytest import approx

import cmdpkit
from cmdpkit.errors import InputError

stormpy = pytest.importorskip("stormpy")

COURIER = """
mdp
module courier
  leg : [0..3] init 0;
  lost : bool init false;
  [walk] leg<3 & !lost -> 0.5 : (leg'=leg+1) + 0.5 : true;
  [ride] leg<3 & !lost -> 0.9 : (leg'=leg+1) + 0.1 : (lost'=true);
  [ride] leg=0 & !lost -> 0.7 : (leg'=2) + 0.3 : (lost'=true);
  [] leg=3 | lost -> true;
endmodule
label "over" = leg=3 | lost;
label "mislaid" = lost;
label "home" = leg=0 & !lost;
rewards "hours"
  leg<3 : 1;
  [walk] true : 0.5;
endrewards
"""
SPEC = {
    "criterion": {"type": "total"},
    "terminal": ["over"],
    "minimize": "hours",
    "constraints": [{"signal": "mislaid", "at_most": 0.15}],
}


@pytest.fixture
def parse(tmp_path):
    def parse(text=COURIER):
        (tmp_path / "model.nm").write_text(text)
        return stormpy.parse_prism_program(str(tmp_path / "model.nm"))

    return parse


def storms_answer(program, query):
    model = stormpy.build_model(program)
    answer = stormpy.model_checking(model, stormpy.parse_properties(query, program)[0])
    return answer.get_value(model.initial_states[0])


@pytest.mark.parametrize("numbers", [float, stormpy.Rational])
def test_rewards_and_labels_give_what_storm_gives(parse, numbers):
    program = parse(COURIER.replace("leg<3 : 1", "leg<3 & !lost : 1"))
    result = cmdpkit.solve(cmdpkit.from_stormpy(stormpy.build_model[numbers](program), SPEC)).result
    expected = storms_answer(program, 'multi(R{"hours"}min=? [F "over"], P<=0.15 [F "mislaid"])')
    assert (result.outcome, result.objective.value) == ("optimal", approx(expected, rel=1e-3))
    assert result.certificate.constraints[0].value == approx(0.15)


def test_states_and_actions_keep_their_names(parse):
    options = stormpy.BuilderOptions(build_full=True)
    options.set_build_state_valuations(True)
    options.set_build_choice_labels(True)
    problem = cmdpkit.from_stormpy(stormpy.build_model(parse(), options=options), SPEC | {"constraints": []})
    assert problem.spec.initial == {"leg=0 & lost=false": 1}
    policy = cmdpkit.solve(problem).policy
    assert (policy.act("leg=0 & lost=false"), policy.act("leg=2 & lost=false")) == ("ride 2", "ride")


def test_a_chain_with_an_unnamed_reward_is_a_problem_with_one_action(parse):
    text = """dtmc module m x : [0..1]; [] x=0 -> 0.25 : (x'=1) + 0.75 : true; endmodule
        rewards x=0 : 2; endrewards"""
    spec = {"criterion": {"type": "total"}, "maximize": "reward", "constraints": []}
    problem = cmdpkit.from_stormpy(stormpy.build_model(parse(text)), spec)
    assert cmdpkit.solve(problem).result.objective.value == approx(8)


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (COURIER, {"terminal": ["done"]}, "neither a state of the model nor one of its labels"),
        (COURIER, {"minimize": "home"}, "the initial state '0' has the label 'home'"),
        (COURIER + 'rewards "mislaid" lost : 1; endrewards', {}, "both a label and a reward"),
        (COURIER.replace(" init 0", "").replace(" init false", "") + "init leg=0 endinit", {}, "2 initial"),
        ("ctmc module m x : [0..1]; <> x=0 -> 3 : (x'=1); endmodule", {}, "an MDP or a DTMC"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(parse, text, fields, message):
    with pytest.raises(InputError, match=message):
        cmdpkit.from_stormpy(stormpy.build_model(parse(text)), SPEC | fields)


def test_a_program_that_was_not_built_is_refused(parse):
    with pytest.raises(InputError, match="build_model"):
        cmdpkit.from_stormpy(parse(), SPEC)
