"""The stated limits on a problem's size. Each is checked before memory is spent on it."""

from cmdpkit.errors import LimitError

MAX_STATES = 5_000_000
MAX_ACTIONS = 100_000
MAX_PAIRS = 50_000_000
MAX_CONSTRAINTS = 2_000
MAX_HORIZON = 100_000
# A finite-horizon policy holds one number for each step, state and action.
MAX_PAIR_STEPS = 100_000_000
MAX_LABEL_LENGTH = 1_000
# Sums of squares of signals must stay far from overflow.
MAX_MAGNITUDE = 1e15


def check_limit(what: str, count: int, limit: int, *, field: str | None = None) -> None:
    if count > limit:
        raise LimitError(f"{count:,} {what} is past the limit of {limit:,}", field=field)
