"""The parts of a result that only online learning gives."""

from cmdpkit.common.record import Record


class OnlineReport(Record):
    episodes: int
    evaluated_every: int
    """Regrets and counts are exact at 1, and otherwise estimated from every n-th iterate."""
    optimum: float | None
    """Null when no policy keeps the budgets. So are the other numbers that depend on it."""
    gap: float | None
    """The optimum's lead over the final policy, in the user's units. An unsafe policy's may be negative."""
    strong_regret: float | None = None
    """The sum of the gaps of the policies played, with a negative gap counted as zero."""
    weak_regret: float | None = None
    """The same sum, in which negative gaps cancel positive ones."""
    gap_mistakes: int | None = None
    """The episodes whose policy had a gap above ε."""
    violation_mistakes: int = 0
    """The episodes whose policy broke a budget by more than ε."""
    unsafe_episodes: int = 0
    """The episodes whose policy broke a budget at all."""
