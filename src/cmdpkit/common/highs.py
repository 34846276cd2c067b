"""HiGHS, set up alike for every linear program."""

from highspy import Highs


def new_highs() -> Highs:
    """A quiet, serial solver that keeps its basis from one solve to the next."""
    highs = Highs()
    highs.silent()
    # Not `threads`: HiGHS refuses to run with a number other than the first that the process used.
    highs.setOptionValue("parallel", "off")
    highs.setOptionValue("presolve", "off")
    return highs
