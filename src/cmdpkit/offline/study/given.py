"""Rules that the user brings, set against a log with features."""

from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Codes
from cmdpkit.common.labels import positions, preview
from cmdpkit.data.features import FLAG
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import spelled_as
from cmdpkit.policies.rules import NO_RULE, Columns, RulePolicy
from cmdpkit.tasks.instance import Instance


def rule_of_each(instance: Instance, columns: Columns) -> tuple[RulePolicy, Codes]:
    """The rules in the log's actions, with any fallback last, and the one that each situation meets."""
    given, log, actions = instance.rules, instance.log, instance.space.actions
    assert log is not None and log.features is not None
    if not isinstance(given, RulePolicy):
        raise InputError(
            "a log with features judges rules, and this policy is a table of states", field="policy"
        )
    columns = dict(columns)
    for name, categories in given.features.items():
        if (logged := spelled_as(name, log.features.names)) not in columns:
            raise InputError(
                f"the policy reads {name!r}, but the log's features are {preview(list(columns))}",
                field="policy",
                column=name,
            )
        values, known = columns[name] = columns[logged]
        if categories == FLAG and known is None and np.isin(values[~np.isnan(values)], (0, 1)).all():
            columns[name] = values, FLAG
        elif categories != () and (categories is None) != (known is None) and known != FLAG:
            kinds = ("a number", "a category")[:: 1 if categories is None else -1]
            raise InputError(
                f"the policy reads {name!r} as {kinds[0]}, but in the log it is {kinds[1]}",
                field="policy",
                column=name,
            )
    chances = np.zeros((len(given.chances), len(actions)))
    chances[:, positions(given.actions, actions, "action", field="policy")] = given.chances
    rules = replace(given, actions=actions, chances=chances, share=None, logged=None)
    if (fallback := instance.spec.fallback) is not None:
        always = np.eye(len(actions))[positions([fallback], actions, "action", field="fallback")]
        rules = replace(rules, conditions=(*rules.conditions, ()), chances=np.vstack((chances, always)))
    rule = rules.rule_of(columns, log.features.values.shape[1])
    # The situation after an ending needs no decision.
    needed = np.concatenate((log.state, log.next_state[~log.terminated & ~log.censored]))
    if (unmatched := rule[needed] == NO_RULE).any():
        situation = log.features.describe(needed[unmatched.argmax()])
        raise InputError(
            f"the policy has no rule for {situation}: add one, or give the problem a fallback", field="policy"
        )
    return rules, rule
