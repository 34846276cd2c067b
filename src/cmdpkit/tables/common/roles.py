"""Which column of a table plays which part, from its name or from the user's mapping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from cmdpkit.common.labels import preview
from cmdpkit.data.transitions import column_key
from cmdpkit.errors import InputError

ColumnMapping = Mapping[str, str | None]
"""Our name to the file's. None says that no column plays that part. Any other key names a signal."""

USUAL_NAMES = {
    "learned_from": "",
    "state": "states obs observation observations current_state from_state state_id s s_t "
    "idstate idstatefrom",
    "action": "actions act action_id a a_t idaction",
    "next_state": "next_states next_obs next_observation next_observations new_state new_obs to_state "
    "state_next obs_next next_state_id successor state' s' s_next next_s s_prime s_t+1 sp idstateto",
    "probability": "probabilities prob probs proba transition_probability p",
    "terminated": "terminal terminals termination terminations terminateds is_terminal is_terminated",
    "truncated": "truncation truncations truncateds is_truncated timeout timeouts timed_out "
    "TimeLimit.truncated",
    "episode": "episode_id episode_index episode_number ep ep_id eps_id trajectory trajectory_id traj "
    "traj_id",
    "step": "step_id step_index step_number timestep t",
    "propensity": "propensities propensity_score propensity_scores pscore pscores action_prob "
    "action_probability action_propensity behaviour_prob behaviour_probability behaviour_propensity "
    "behavior_prob behavior_probability behavior_propensity logging_prob logging_probability "
    "logging_propensity logged_prob logged_probability logged_propensity",
}
_ROLE_OF = {column_key(name): role for role, names in USUAL_NAMES.items() for name in (role, *names.split())}


@dataclass(frozen=True)
class Layout:
    """The columns of one kind of table."""

    kind: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    has_signals: bool = True

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def is_log(self) -> bool:
        return self.kind == "log"


LOG = Layout(
    "log", ("state", "action"), ("next_state", "terminated", "truncated", "episode", "step", "propensity")
)
FEATURE_LOG = Layout("log", ("action",), tuple(role for role in LOG.optional if role != "next_state"))
MODEL = Layout("model", ("state", "action", "next_state", "probability"), ("terminated", "step"))
POLICY = Layout("policy", ("state", "action"), ("probability", "step", "learned_from"), has_signals=False)
RULES = Layout(
    "policy",
    ("when", "action"),
    ("probability", "rule", "share", "logged", "learned_from"),
    has_signals=False,
)


def is_rules(names: Sequence[str], mapping: ColumnMapping) -> bool:
    has_states = "state" in mapping or bool(candidates(names, "state"))
    return "when" in mapping or (bool(candidates(names, "when")) and not has_states)


def role_of(name: str) -> str | None:
    """The role for which this is a usual name."""
    return _ROLE_OF.get(column_key(name))


def is_done(name: str) -> bool:
    return column_key(name) in ("done", "dones", "isdone")


def count_roles(cells: Sequence[str], mapping: ColumnMapping) -> int:
    """How many of our columns a row names, which is how a header is told from a title."""
    known = _ROLE_OF | {column_key(theirs): ours for ours, theirs in mapping.items() if theirs}
    return len({known[key] for key in map(column_key, cells) if key in known})


def checked_mapping(columns: object, features: Sequence[str] = ()) -> ColumnMapping:
    if columns is None:
        return {}
    if not isinstance(columns, Mapping) or not all(
        isinstance(ours, str) and isinstance(theirs, str | None) for ours, theirs in columns.items()
    ):
        raise InputError(
            'columns must map our names to those in the file, as in {"action": "decision"}', field="columns"
        )
    for ours in columns:
        is_meant = ours in (*USUAL_NAMES, columns[ours], *(f"next_{name}" for name in features))
        if not is_meant and (alike := get_close_matches(ours.lower(), USUAL_NAMES, 1, 0.85)):
            raise InputError(f"columns has the key {ours!r}: did you mean {alike[0]!r}?", field="columns")
    return columns


def find_mapped(names: Sequence[str], mapping: ColumnMapping) -> dict[str, int]:
    """The position of each column that the user named."""
    found = {}
    for ours, theirs in mapping.items():
        if theirs is None:
            continue
        exact = [at for at, name in enumerate(names) if name == theirs.strip()]
        alike = exact or [at for at, name in enumerate(names) if column_key(name) == column_key(theirs)]
        if len(alike) != 1:
            raise InputError(
                f"columns maps {ours} to {theirs!r}, but the table has {len(alike) or 'no'} columns of that "
                f"name: it has {preview(names, 20)}",
                field=f"columns.{ours}",
            )
        found[ours] = alike[0]
    return found


def candidates(names: Sequence[str], role: str) -> list[int]:
    """The columns that could play a role. Our own name for it outranks the other usual ones."""
    keys = list(map(column_key, names))
    own = [at for at, key in enumerate(keys) if key == column_key(role)]
    return own or [at for at, key in enumerate(keys) if _ROLE_OF.get(key) == role]


def assign_roles(names: Sequence[str], layout: Layout, mapping: ColumnMapping) -> dict[str, int]:
    """The position of the column in each role. Raises if one is missing or in doubt."""
    roles = {role: at for role, at in find_mapped(names, mapping).items() if role in layout.roles}
    if len(set(roles.values())) < len(roles):
        raise InputError("columns gives two roles to one column", field="columns")
    for role in layout.roles:
        found = [] if role in mapping else [at for at in candidates(names, role) if at not in roles.values()]
        if len(found) > 1:
            raise InputError(
                f"the columns {preview([names[at] for at in found])} could each be {role}: remove or rename "
                "the others, or choose one in columns",
                field=f"columns.{role}",
                column=names[found[0]],
            )
        if found:
            roles[role] = found[0]
        elif role in layout.required and role not in roles:
            several = layout is LOG and role == "state"
            raise InputError(
                f"the {layout.kind} has no {role} column: it has {preview(names, 20)}. Rename one, or map it "
                f'in columns, as in {{"{role}": "its name"}}'
                + (". If several columns describe the situation, list them in features" if several else ""),
                field=f"columns.{role}",
                column=role,
            )
    return roles | done_as_terminated(names, layout, mapping, roles)


def done_as_terminated(
    names: Sequence[str], layout: Layout, mapping: ColumnMapping, roles: Mapping[str, int]
) -> dict[str, int]:
    """`done` means an ending where time-outs are marked apart or, as in a model, do not exist."""
    done = [at for at, name in enumerate(names) if is_done(name) and at not in roles.values()]
    is_ending = layout is MODEL or "truncated" in roles
    if len(done) == 1 and is_ending and "terminated" not in {*roles, *mapping}:
        return {"terminated": done[0]}
    return {}
