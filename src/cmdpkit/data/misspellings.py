"""Labels that a spec names and its tables do not use.

Where the spec declares no labels, such a name becomes a new one. If it was mistyped, what the spec says of it
would silently miss the label that was meant, and a forbidden action could end up in the policy.
"""

from collections.abc import Iterable
from itertools import chain

from cmdpkit.common.labels import Labels, look_of
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError


def refuse_misspellings(spec: Spec, states: Labels, actions: Labels) -> None:
    """`states` and `actions` are the labels that the tables use."""
    allowed = spec.allowed or {}
    if spec.states is None:
        for field, named in (("initial", spec.initial), ("terminal", spec.terminal), ("allowed", allowed)):
            _refuse_look_alikes(named or (), states, "state", field)
        unseen = allowed.keys() - states if allowed else ()
        if unseen and (unlisted := set(states).difference(allowed, spec.terminal or ())):
            raise _doubt(
                "state", "allowed", min(unseen), f"and leaves out {min(unlisted)!r}, which they have"
            )
    if spec.actions is None:
        _refuse_look_alikes(chain(*allowed.values()), actions, "action", "allowed")


def _refuse_look_alikes(named: Iterable[str], used: Labels, kind: str, field: str) -> None:
    if (unseen := set(named)) and (unseen := unseen.difference(used)):
        by_look = {look_of(label): label for label in used}
        for label in sorted(unseen):
            if meant := by_look.get(look_of(label)):
                raise _doubt(kind, field, label, f"though they have {meant!r}")


def _doubt(kind: str, field: str, label: str, evidence: str) -> InputError:
    return InputError(
        f"{field} names the {kind} {label!r}, which the tables lack, {evidence}. Correct it or, if it is "
        f"real, list all the {kind}s under {kind}s",
        field=field,
    )
