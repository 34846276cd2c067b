"""A log's propensities: the chance of each row's own action."""

import numpy as np

from cmdpkit.common.arrays import Codes, Floats
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.common.refusals import cell_error
from cmdpkit.tables.logs.chains import CHANCE


def checked_propensities(contents: Contents) -> Floats:
    values, action = contents.numbers["propensity"], contents.codes["action"]
    advice = 'If the column is something else, say {"propensity": null} in columns'
    if (wrong := ~((values > 0) & (values <= 1))).any():
        problem = (
            f"expected the chance with which the row's action was chosen, above 0 and at most 1. {advice}"
        )
        raise cell_error(
            contents.first_row(wrong), contents.names["propensity"], problem, field="columns.propensity"
        )
    if (treatment := _scored_action(values, action)) is not None:
        name, label = contents.names["propensity"], contents.labels["actions"][treatment].as_py()
        raise InputError(
            f"column {name!r} seems to hold the chance of {label!r} in every row, but a propensity is the "
            f"chance of the row's own action. In the other rows, give 1 minus it. {advice}",
            field="columns.propensity",
            column=name,
        )
    return values


def _scored_action(chance: Floats, action: Codes) -> int | None:
    """The one of two actions whose chance is given in every row, as in a study's propensity score."""
    actions = np.flatnonzero(np.bincount(action))
    if len(actions) != 2:
        return None
    # For true propensities p and q = 1 - p, each action's rows add up to the same expected sum of q: Σ p·q.
    other = 1 - chance
    if abs(np.where(action == actions[0], other, -other).sum()) <= CHANCE * np.sqrt(np.square(other).sum()):
        return None
    scored = min(actions, key=lambda each: np.square((action == each) - chance).sum())
    misfit = abs(np.count_nonzero(action == scored) - chance.sum())
    return int(scored) if misfit <= CHANCE * np.sqrt((chance * other).sum()) else None
