"""What planning asks of a criterion: the best policy for a weighted sum of the signals, with no budgets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets

# An action whose value is this close to the best, beside the size of the values, is tied with it.
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Column:
    """A policy's worth. Mixing the flows of several policies mixes their values alike."""

    values: Floats
    """(signals,) In the user's units."""
    flows: Callable[[], Floats]
    """(V,) Its variables in the occupancy LP. Made on demand, since few columns are used in the end."""
    bound: float = np.inf
    """At the weights for which it was found, no policy's weighted sum is greater."""
    is_loop: bool = False
    """Under `total`, one step of a loop that never ends the episode. Any multiple of it may be added."""
    settles_in: int | None = None
    """Under `average`, a bit for each state of the one class that every start leads to, or else 0."""
    choice: Callable[[], Codes] | None = None
    """Its variable in each state, if it never randomises."""
    log_flows: Callable[[], Floats] | None = None
    """For a policy whose rarest flows may be past the range of a float."""

    def without_flows(self) -> "Column":
        return Column(self.values, lambda: np.empty(0), self.bound, self.is_loop, self.settles_in)


class Pricer(ABC):
    """It remembers its last answer, as a start for the next."""

    signals: Floats
    """(signals, n) What each pair yields."""
    equations: int
    """How many flow equations there are."""
    usable: Flags
    """(V,) The variables that a policy may use."""
    blocks = 1
    """How many variables each action has, in blocks of equal length. A choice is among the first."""
    is_multichain = False
    """Whether any mixture may fail to be the flows of a stationary policy."""

    @abstractmethod
    def best(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Column:
        """A policy within `precision` of the best, or else one that is nearly best and beats `to_beat`."""

    @abstractmethod
    def tied(self) -> Flags:
        """(V,) The usable variables that are as good as any under the last weights."""

    @abstractmethod
    def policy(self, flows: Floats) -> Floats:
        """The policy with these flows, over the problem's pairs. Where there are none, the last best."""

    @abstractmethod
    def last_choice(self) -> Codes:
        """The variable that the last best policy takes in each state, or in each state at each step."""

    @abstractmethod
    def column_of(self, choice: Codes) -> Column | None:
        """None if the criterion does not admit the policy that takes these variables."""

    @abstractmethod
    def policy_of(self, choice: Codes, variables: Codes, chances: Floats) -> Floats:
        """Over the problem's pairs: the policy that takes `choice`, but gives the variables these chances."""

    @abstractmethod
    def owners(self) -> Codes:
        """The place in a choice that each variable of a block competes for."""

    @abstractmethod
    def reached_by(self, choice: Codes) -> Flags:
        """The places in the choice that its policy can come to."""

    def in_any_block(self, usable: Flags) -> Flags:
        """(V,) to one block: the actions that have a usable variable."""
        return np.logical_or.reduce(usable.reshape(self.blocks, -1))

    def restrict(self, usable: Flags) -> bool:
        """Use only these variables. False, and nothing changes, if no policy to start from is at hand."""
        self.usable = usable
        return True

    def log_visits(self, column: Column, choice: Codes, states: Offsets | slice = slice(None)) -> Floats:
        """(blocks, states) The logarithms of the flows of a column, on the variables of its `choice`."""
        if column.log_flows:
            return column.log_flows().reshape(self.blocks, -1)[:, choice[states]]
        with np.errstate(divide="ignore"):
            return np.log(column.flows().reshape(self.blocks, -1)[:, choice[states]])

    @abstractmethod
    def flow_equations(self) -> tuple[csc_array, Floats]:
        """A and b, such that the flows of all policies are the solutions of Ax = b with x ≥ 0."""

    def flow_signals(self) -> Floats:
        """(signals, V) What a unit of each variable yields."""
        return self.signals

    def spare_choices(self) -> float:
        """How many more variables are usable than one policy needs."""
        return self.usable.sum() - self.equations

    def basis(self) -> Offsets | None:
        """One variable for each flow equation, those of the last best policy, if that makes a basis."""
        return None

    def uniform_column(self) -> Column | None:
        """A policy that goes everywhere, for the criteria under which flows can be disconnected."""
        return None

    def may_be_disconnected(self, columns: Sequence[Column], *, from_whole_lp: bool) -> bool:
        """Whether a mixture of these may have flows in parts that do not meet, which no one policy has."""
        return False
