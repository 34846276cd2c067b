"""Rules from a table with a `when` column, as a job saves them or as a person types them."""

from typing import Any

import numpy as np

from cmdpkit import limits
from cmdpkit.common.arrays import Floats
from cmdpkit.policies.conditions import parse
from cmdpkit.policies.rules import RulePolicy
from cmdpkit.policies.table import Policy
from cmdpkit.tables.cells.contents import Contents


def rules_of(contents: Contents, probability: Floats, learned_from: tuple[str, ...]) -> RulePolicy:
    """They apply in the order of their numbers or, with no `rule` column, of their rows."""
    contents.require("when")
    texts, when = contents.labels["rules"].to_pylist(), contents.codes["when"]
    labelled: dict[str, Any] = contents.labelled() | {"states": tuple(texts), "state": when}
    table = Policy.from_rows(**labelled, probability=probability, step=None, notes=tuple(contents.notes))
    limits.check_limit("rules × actions", len(texts) * len(table.actions), limits.MAX_RULE_CHOICES)
    chances, logged = np.zeros((2, len(texts), len(table.actions)))
    chances[table.state, table.action] = table.probability
    rows = np.argsort(contents.filled("rule"), kind="stable") if "rule" in contents.numbers else slice(None)
    order = list(dict.fromkeys(when[rows].tolist()))
    share = np.zeros(len(texts))
    if is_described := all(
        np.isfinite(contents.numbers.get(role, np.nan)).all() for role in ("share", "logged")
    ):
        share[when], logged[when, labelled["action"]] = contents.numbers["share"], contents.numbers["logged"]
    return RulePolicy(
        actions=table.actions,
        conditions=tuple(parse(texts[at]) for at in order),
        chances=chances[order],
        share=share[order] if is_described else None,
        logged=logged[order] if is_described else None,
        notes=table.notes,
        learned_from=learned_from,
    )
