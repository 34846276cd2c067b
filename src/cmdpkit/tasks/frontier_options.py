"""Which budget a frontier varies, on a model or on a log."""

from math import inf
from typing import Literal, Self

from pydantic import model_validator

from cmdpkit.common.record import Record
from cmdpkit.data.spec import Number, Spec
from cmdpkit.errors import InputError

Side = Literal["at_most", "at_least"]


class VariedBudget(Record):
    signal: str | None = None
    """The signal whose budget varies. By default, that of the first constraint."""
    side: Side | None = None
    """By default, the side that the problem limits."""
    lowest: Number | None = None
    """Leave out the budgets below this."""
    highest: Number | None = None
    """Leave out the budgets above this."""

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        if self.lowest is not None and self.highest is not None and self.lowest > self.highest:
            raise ValueError(f"lowest ({self.lowest:g}) is above highest ({self.highest:g})")
        return self

    def varied(self, spec: Spec) -> tuple[str, Side]:
        if self.signal is None and not spec.constraints:
            raise InputError("frontier needs a constraint whose budget can vary", field="options.signal")
        signal = spec.constraints[0].signal if self.signal is None else self.signal
        sign = next((budget.sign for budget in spec.budgets if budget.signal == signal), 1)
        return signal, self.side or ("at_most" if sign > 0 else "at_least")

    def cost_range(self, sign: float) -> list[float]:
        """The tightest and the loosest budget to show, for a signal that this sign makes a cost."""
        ends = (-inf if self.lowest is None else self.lowest, inf if self.highest is None else self.highest)
        return sorted(sign * each for each in ends)
