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
MAX_TABLE_BYTES = 4 * 2**30
MAX_ROWS = 100_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000
MAX_FEATURES = 1_000
# A text column with more is an id or free text, from which no rule can be learned.
MAX_CATEGORIES = 10_000
MAX_RULES, MAX_RULE_CHOICES, MAX_RULE_LENGTH = 2_000, 1_000_000, 200_000
MAX_FILES = 1_000
# A JSON document is parsed whole, into about ten times its size.
MAX_JSON_BYTES = 256 * 2**20
MAX_NESTING = 32


def check_limit(what: str, count: int, limit: int, *, field: str | None = None) -> None:
    if count > limit:
        raise LimitError(f"{count:,} {what} is past the limit of {limit:,}", field=field)
