"""The parts of a result that only online learning gives."""

from cmdpkit.record import Record


class OnlineReport(Record):
    episodes: int
    evaluated_every: int
    """Regrets and counts are exact at 1, and otherwise estimated from every n-th iterate."""
    optimum: float | None
    gap: float | None
    """The optimum's lead over the final policy, in the user's units."""
