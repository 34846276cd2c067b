"""Problems from the models that stormpy builds. It reads only the object, so it never imports stormpy."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cmdpkit import limits
from cmdpkit.adapters.numbered import labels_for, numbered_problem
from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.common.labels import Labels, numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError

UNNAMED_REWARD = "reward"


def from_stormpy(model: Any, spec: Mapping[str, Any]) -> Problem:
    """Build a problem from a sparse MDP or DTMC.

    Each reward model is a signal. So is each label: it is 1 on a step that arrives in a state with that
    label. `terminal` may name labels, and `initial` defaults to the model's initial state. States are named
    by their valuations and actions by their choice labels, if the model was built with those.
    """
    _check_kind(model)
    parsed, matrix = Spec.parse(spec), _as_sparse(model.transition_matrix)
    is_mdp = model.is_nondeterministic_model
    first = np.array(model.nondeterministic_choice_indices) if is_mdp else np.arange(model.nr_states + 1)
    owner = np.repeat(np.arange(model.nr_states), np.diff(first))
    choice = np.repeat(np.arange(len(owner)), np.diff(matrix.indptr))
    states = labels_for(parsed, "states", model.nr_states, _valuations(model))
    action, actions = _actions(model, owner, first)

    labelled = {name: _flags(model.labeling.get_states(name)) for name in sorted(model.labeling.get_labels())}
    rewards = {name or UNNAMED_REWARD: each for name, each in model.reward_models.items()}
    signals: dict[str, Floats | Flags] = {name: flags[matrix.indices] for name, flags in labelled.items()}
    signals |= {name: _earned(each, owner, choice, matrix.indices) for name, each in rewards.items()}
    parsed = _in_states(parsed, model, states, labelled)
    for name in labelled.keys() & parsed.signals:
        if name in rewards:
            raise InputError(f"{name!r} is both a label and a reward model; rename one", field="model")
        starts = {states[at] for at in np.flatnonzero(labelled[name])}.intersection(parsed.initial or ())
        if starts:
            raise InputError(
                f"the initial state {min(starts)!r} has the label {name!r}, and a signal counts only the "
                "steps that arrive in a state; start the model one step earlier, or use a reward model",
                field="initial",
            )
    return numbered_problem(
        parsed,
        shape=(len(states), len(actions)),
        names=(states, actions),
        state=owner[choice],
        action=action[choice],
        next_state=matrix.indices,
        probability=matrix.data,
        signals=signals,
    )


def _check_kind(model: Any) -> None:
    if not getattr(model, "is_sparse_model", False):
        raise InputError("pass a sparse model, as stormpy.build_model gives by default", field="model")
    if (kind := model.model_type.name) not in ("MDP", "DTMC"):
        raise InputError(f"the model must be an MDP or a DTMC, but it is a {kind}", field="model")
    if model.supports_parameters or model.supports_uncertainty:
        raise InputError(
            "the model's probabilities must be numbers, not parameters or intervals", field="model"
        )
    limits.check_limit("states", model.nr_states, limits.MAX_STATES, field="model")
    limits.check_limit("transitions", model.nr_transitions, limits.MAX_ROWS, field="model")


def _as_sparse(matrix: Any) -> csr_array:
    outcome = np.dtype([("column", np.int32), ("value", np.float64)])
    entries = np.fromiter(((entry.column, float(entry.value)) for entry in matrix), outcome)
    first = np.cumsum([0, *(len(matrix.get_row(row)) for row in range(matrix.nr_rows))])
    return csr_array((entries["value"], entries["column"], first), shape=(matrix.nr_rows, matrix.nr_columns))


def _flags(bits: Any) -> Flags:
    flags = np.zeros(bits.size(), np.bool_)
    flags[list(bits)] = True
    return flags


def _earned(rewards: Any, owner: Offsets, choice: Offsets, next_state: Codes) -> Floats:
    """On each outcome. As in Storm, a state's reward is earned on leaving it."""
    earned = np.zeros(len(choice))
    if rewards.has_state_rewards:
        earned += np.fromiter(map(float, rewards.state_rewards), np.float64)[owner[choice]]
    if rewards.has_state_action_rewards:
        earned += np.fromiter(map(float, rewards.state_action_rewards), np.float64)[choice]
    if rewards.has_transition_rewards:
        earned += _as_sparse(rewards.transition_rewards)[choice, next_state]
    return earned


def _valuations(model: Any) -> Labels | None:
    """Such as "done=false & x=2". None unless they can name every state."""
    if not model.has_state_valuations():
        return None
    valuations, columns = model.state_valuations, []
    for variable in sorted(valuations.get_all_variables(), key=lambda each: each.name):
        values = valuations.get_values_states(variable)
        texts = {value: f"{variable.name}={str(value).lower()}" for value in set(values)}
        columns.append([texts[value] for value in values])
    names = tuple(map(" & ".join, zip(*columns, strict=True)))
    is_usable = len(set(names)) == model.nr_states and max(map(len, names)) <= limits.MAX_LABEL_LENGTH
    return names if is_usable else None


def _actions(model: Any, owner: Offsets, first: Offsets) -> tuple[Offsets, Labels]:
    """Each choice's action: its label or, if it has none or shares it, with its place in its state."""
    place = np.arange(len(owner)) - first[owner]
    if not model.has_choice_labeling():
        return place, numbered(int(place.max()) + 1)
    labels = ["+".join(sorted(model.choice_labeling.get_labels_of_choice(at))) for at in range(len(owner))]
    uses = Counter(zip(owner.tolist(), labels, strict=True))
    names = [
        label if label and uses[state, label] == 1 else f"{label} {at}".strip()
        for state, label, at in zip(owner.tolist(), labels, place.tolist(), strict=True)
    ]
    actions, action = np.unique(names, return_inverse=True)
    return action, tuple(actions.tolist())


def _in_states(spec: Spec, model: Any, states: Labels, labelled: Mapping[str, Flags]) -> Spec:
    """With an initial state, and with each label under `terminal` replaced by its states."""
    initial, terminal, known = spec.initial, [], set(states)
    if initial is None:
        if len(starts := list(model.initial_states)) != 1:
            raise InputError(
                f"the model has {len(starts):,} initial states, so the spec must give the chance of each",
                field="initial",
            )
        initial = {states[starts[0]]: 1.0}
    for name in spec.terminal or ():
        if name not in labelled and name not in known:
            raise InputError(
                f"{name!r} is neither a state of the model nor one of its labels ({', '.join(labelled)})",
                field="terminal",
            )
        terminal += [states[at] for at in np.flatnonzero(labelled[name])] if name in labelled else [name]
    return spec.model_copy(update={"initial": initial, "terminal": list(dict.fromkeys(terminal)) or None})
