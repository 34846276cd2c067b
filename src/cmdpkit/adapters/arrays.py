"""Problems from dense or sparse arrays, in the layouts of pymdptoolbox, R's MDPtoolbox and QuantEcon.

The layout is always named: with as many actions as states, the shapes alone cannot tell (A, S, S) from
(S, S, A) or (S, A, S).
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from cmdpkit import limits
from cmdpkit.adapters.numbered import numbered_problem
from cmdpkit.common.arrays import Floats
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError

BY_ACTION = {"pymdptoolbox": "(A, S, S)", "mdptoolbox": "(S, S, A)"}


def from_arrays(
    transitions: Any,
    signals: Mapping[str, Any],
    spec: Mapping[str, Any],
    *,
    layout: Literal["pymdptoolbox", "mdptoolbox", "quantecon"],
    s_indices: ArrayLike | None = None,
    a_indices: ArrayLike | None = None,
) -> Problem:
    """Build a problem from transition probabilities and an array for each signal.

    pymdptoolbox: `transitions` is (A, S, S), or A matrices of (S, S), dense or sparse. A signal is (S, A),
    (S,), or laid out like `transitions`.

    mdptoolbox, as in R and MATLAB: the same, but an array of three dimensions is (S, S, A).

    quantecon: `transitions` is (S, A, S) and a signal (S, A). With `s_indices` and `a_indices`, which list
    L pairs, they are (L, S), dense or sparse, and (L,). An objective of −∞ (+∞ when it is minimised) marks
    an action as unavailable.
    """
    parsed = Spec.parse(spec)
    if layout == "quantecon":
        return _from_quantecon(transitions, signals, parsed, s_indices, a_indices)
    if layout not in BY_ACTION:
        raise InputError(
            "layout must be 'pymdptoolbox' for (A, S, S), 'mdptoolbox' for R's (S, S, A), or 'quantecon' for "
            "(S, A, S)",
            field="layout",
        )
    if s_indices is not None or a_indices is not None:
        raise InputError("s_indices and a_indices belong to the quantecon layout", field="layout")
    if layout == "mdptoolbox":
        transitions = _actions_first(transitions, "transitions")
        signals = {name: _actions_first(signal, name) for name, signal in signals.items()}
    return _from_matrices(transitions, signals, parsed, BY_ACTION[layout])


def _from_matrices(transitions: Any, signals: Mapping[str, Any], spec: Spec, shape: str) -> Problem:
    matrix = _stacked(transitions, "transitions", shape).tocoo()
    states = matrix.shape[1]
    actions = matrix.shape[0] // states
    action, state = np.divmod(matrix.row, states)

    def on_outcomes(name: str, signal: Any) -> Floats:
        if _is_by_action(signal):
            values = _stacked(signal, name, shape)
            if values.shape == matrix.shape:
                return values[matrix.row, matrix.col]
        elif (values := _dense(signal, name)).shape == (states, actions):
            return values[state, action]
        elif _is_vector(values, states):
            return values.ravel()[state]
        raise _wrong_shape(name, f"(S, A) = {states, actions}, (S,) or {shape}")

    return numbered_problem(
        spec,
        shape=(states, actions),
        state=state,
        action=action,
        next_state=matrix.col,
        probability=matrix.data,
        signals={name: on_outcomes(name, signal) for name, signal in signals.items()},
    )


def _from_quantecon(
    transitions: Any, signals: Mapping[str, Any], spec: Spec, s_indices: Any, a_indices: Any
) -> Problem:
    if not sparse.issparse(transitions):
        transitions = _dense(transitions, "transitions")
    *pairs, states = transitions.shape or (0,)
    if s_indices is None and a_indices is None:
        if len(pairs) != 2 or pairs[0] != states or not pairs[1] * states:
            raise _wrong_shape("transitions", "(S, A, S), or (L, S) with s_indices and a_indices")
        state, action = np.divmod(np.arange(states * pairs[1]), pairs[1])
    else:
        if len(pairs) != 1 or not pairs[0] * states:
            raise _wrong_shape("transitions", "(L, S), as s_indices and a_indices are given")
        state = _indices(s_indices, "s_indices", pairs[0], states)
        action = _indices(a_indices, "a_indices", pairs[0], limits.MAX_ACTIONS)
    by_pair = {}
    for name, signal in signals.items():
        values = _dense(signal, name)
        if not (_is_vector(values, pairs[0]) if len(pairs) == 1 else values.shape == tuple(pairs)):
            raise _wrong_shape(name, str(tuple(pairs)))
        by_pair[name] = values.ravel()
    matrix = sparse.coo_array(transitions.reshape(len(state), states))
    objective = by_pair.get(spec.objective, np.zeros(len(state)))
    kept = (spec.objective_sign * objective != -np.inf)[matrix.row] & (matrix.data != 0)
    pair = matrix.row[kept]
    return numbered_problem(
        spec,
        shape=(states, int(action.max()) + 1),
        state=state[pair],
        action=action[pair],
        next_state=matrix.col[kept],
        probability=matrix.data[kept],
        signals={name: values[pair] for name, values in by_pair.items()},
    )


def _actions_first(array: Any, name: str) -> Any:
    """A list of matrices already has them first. Lists that are nested three deep are an array."""
    if not _is_by_action(array) or not (isinstance(array[0], list | tuple) or getattr(array, "ndim", 0) == 3):
        return array
    return np.moveaxis(_dense(array, name), 2, 0)


def _is_by_action(array: Any) -> bool:
    if isinstance(array, np.matrix):  # each of its rows has two dimensions too
        return False
    is_sequence = isinstance(array, list | tuple) or (isinstance(array, np.ndarray) and array.ndim > 0)
    return is_sequence and len(array) > 0 and np.ndim(array[0]) == 2


def _stacked(by_action: Any, name: str, shape: str) -> sparse.csr_array:
    """A square matrices, one above the other."""
    if _is_by_action(by_action):
        matrices = [each if sparse.issparse(each) else _dense(each, name) for each in by_action]
        size = matrices[0].shape[0]
        if size and all(matrix.shape == (size, size) for matrix in matrices):
            stack = sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr", dtype=np.float64)
            stack.eliminate_zeros()
            return stack
    raise _wrong_shape(name, f"{shape}, or be a list of A matrices of (S, S)")


def _is_vector(array: Floats, length: int) -> bool:
    """An np.matrix can hold one only as a row or a column."""
    return array.shape in ((length,), (1, length), (length, 1))


def _dense(array: Any, name: str) -> Floats:
    try:
        return np.asarray(array.toarray() if sparse.issparse(array) else array, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers", field=name) from None


def _indices(given: Any, name: str, count: int, limit: int) -> NDArray[np.integer]:
    indices = np.asarray(given)
    if (
        indices.shape != (count,)
        or indices.dtype.kind not in "iu"
        or not (0 <= indices.min() <= indices.max() < limit)
    ):
        raise InputError(f"{name} must be {count:,} whole numbers from 0 to {limit - 1:,}", field=name)
    return indices


def _wrong_shape(name: str, expected: str) -> InputError:
    return InputError(f"in this layout, {name} must have the shape {expected}", field=name)
