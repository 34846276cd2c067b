"""Time `plan` beside Storm on the PRISM benchmark suite (Kwiatkowska, Norman and Parker, 2012; CC-BY-4.0).

    git clone https://github.com/prismmodelchecker/prism-benchmarks
    git -C prism-benchmarks checkout d3cf6bb
    python -m benchmarks.planning.prism prism-benchmarks

Each query optimises a reward, or the chance of an event, until a goal. A budget lies 30% of the way from the
least to the most that its reward can be. `plan` is timed from the request's checks to the policy and its
certificate, and Storm on its check alone, which gives no policy. Neither time includes building the model.
"""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import stormpy

import cmdpkit
from benchmarks.measure import Clock, add_clock_option, print_table
from cmdpkit.data.problem import Problem

# A run is repeated, up to this many times, while it has taken less than this many seconds in all.
MOST_REPEATS, REPEAT_FOR = 7, 2.0


class Query(NamedTuple):
    file: str
    constants: str
    sense: str
    objective: str
    """A reward's name, or a formula for the chance of coming to a state where it holds."""
    goal: str
    budgeted: str | None = None

    @property
    def is_chance(self) -> bool:
        return not self.objective.isidentifier()


SENT, DONE, FINISHED, DELIVERED = "s1=12 & s2=12", '"done"', '"finished"', '"all_delivered"'
DISAGREE, ELECTED = '"finished" & !"agree"', "(s1=8 & s2=7) | (s1=7 & s2=8)"

# Every family of MDPs in the suite is here.
QUERIES = [
    Query("wlan/wlan2.nm", "COL=0", "min", "time", SENT, "cost"),
    Query("wlan/wlan3.nm", "COL=0", "max", "collisions", SENT, "time"),
    Query("wlan/wlan4.nm", "COL=0", "max", "collisions", SENT, "time"),
    Query("firewire/firewire.nm", "delay=3", "max", "time_sending", DONE, "time"),
    Query("firewire/firewire.nm", "delay=36", "max", "time_sending", DONE, "time"),
    Query("consensus/coin4.nm", "K=2", "max", DISAGREE, FINISHED, "steps"),
    Query("consensus/coin4.nm", "K=8", "max", DISAGREE, FINISHED, "steps"),
    Query("csma/csma3_2.nm", "", "max", "time", DELIVERED),
    Query("csma/csma3_4.nm", "", "max", "time", DELIVERED),
    Query("wlan/wlan0.nm", "COL=0", "max", "collisions", SENT, "time"),
    Query("wlan/wlan1.nm", "COL=0", "max", "cost", SENT, "time"),
    Query("wlan/wlan5.nm", "COL=0", "max", "collisions", SENT, "cost"),
    Query("firewire/firewire.nm", "delay=12", "max", "time_sending", DONE, "time"),
    Query("firewire_abst/firewire_abst.nm", "delay=36", "max", "rounds", DONE, "time"),
    Query("consensus/coin2.nm", "K=16", "max", DISAGREE, FINISHED, "steps"),
    Query("consensus/coin4.nm", "K=4", "min", '"finished" & "all_coins_equal_1"', FINISHED, "steps"),
    Query("consensus/coin6.nm", "K=2", "max", DISAGREE, FINISHED, "steps"),
    Query("csma/csma2_6.nm", "", "min", "time", DELIVERED),
    Query("csma/csma4_2.nm", "", "max", "time", DELIVERED),
    Query("wlan/wlan5.nm", "COL=0", "max", "time", SENT),
    Query("consensus/coin4.nm", "K=4", "max", "steps", FINISHED),
    Query("firewire_dl/firewire_dl.nm", "delay=36,deadline=800", "min", "s=9", "s=9"),
    Query("firewire_impl_dl/firewire_impl_dl.nm", "delay=3,deadline=400", "min", ELECTED, ELECTED),
    Query("wlan_dl/wlan_dl1.nm", "deadline=80", "min", SENT, SENT),
    Query("zeroconf/zeroconf.nm", "reset=false,N=1000,K=4", "max", "l=4 & ip=1", "l=4 & ip=1"),
    Query(
        "zeroconf_dl/zeroconf_dl.nm", "reset=false,deadline=30,N=1000,K=1", "max", "l=4 & ip=1", "l=4 & ip=1"
    ),
]


def build(suite: Path, query: Query) -> tuple[Problem, Callable[[], float]]:
    """The query as a problem, and a function that puts it to Storm."""
    program = stormpy.parse_prism_program(str(suite / "models" / "mdps" / query.file))
    if query.constants:
        program = stormpy.instantiate_constants(program, query.constants)[0]
    until = f"=? [F {query.objective if query.is_chance else query.goal}]"
    asked = ("P" if query.is_chance else f'R{{"{query.objective}"}}') + query.sense + until
    extremes = [
        f'R{{"{query.budgeted}"}}{end}=? [F {query.goal}]' for end in ("min", "max") if query.budgeted
    ]
    properties = ";".join([asked, f"Pmax=? [F {query.goal}]", *extremes])
    model = stormpy.build_model(program, stormpy.parse_properties(properties, program))
    start = model.initial_states[0]

    def check(text: str, **settings: Any) -> Any:
        return stormpy.model_checking(model, stormpy.parse_properties(text, program)[0], **settings)

    for label, formula in {
        "goal": query.goal,
        "event": query.objective if query.is_chance else "false",
    }.items():
        model.labeling.add_label(label)
        model.labeling.set_states(label, check(formula).get_truth_values_vector())
    objective = "event" if query.is_chance else query.objective
    spec = {"criterion": {"type": "total"}, "terminal": ["goal"], f"{query.sense}imize": objective}
    constraints = []
    if query.budgeted:
        least, most = (check(text).get_value(start) for text in extremes)
        constraints = [
            {"signal": query.budgeted, "at_most": (budget := round(least + 0.3 * (most - least), 3))}
        ]
        asked = f'multi({asked}, R{{"{query.budgeted}"}}<={budget} [F {query.goal}])'
    environment = stormpy.Environment()
    environment.modelchecker().multi().precision = stormpy.Rational("1/1000000")
    problem = cmdpkit.from_stormpy(model, spec | {"constraints": constraints})
    return problem, lambda: float(
        check(asked, only_initial_states=True, environment=environment).get_value(start)
    )


def median_time(prepare: Callable[[], Callable[[], Any]], clock: Clock) -> tuple[float, Any]:
    seconds: list[float] = []
    while len(seconds) < MOST_REPEATS and sum(seconds) < REPEAT_FOR:
        work, start = prepare(), clock()
        value = work()
        seconds.append(clock() - start)
    return statistics.median(seconds), value


def compare(suite: Path, query: Query, clock: Clock) -> dict[str, object]:
    problem, ask_storm = build(suite, query)

    def on_a_fresh_problem() -> Callable[[], Any]:
        fresh = Problem(problem.spec, problem.transitions)
        return lambda: cmdpkit.solve(fresh).result

    ours, result = median_time(on_a_fresh_problem, clock)
    theirs, value = median_time(lambda: ask_storm, clock)
    found = result.objective.value
    return {
        "Model": f"{Path(query.file).stem} {query.constants}".strip(),
        "States": len(problem.space().states),
        **({"Budget on": query.budgeted} if query.budgeted else {}),
        "Outcome": result.outcome,
        "plan, s": ours,
        "Storm, s": theirs,
        "Times as fast": theirs / ours,
        "Relative difference": None if found is None else abs(value - found) / (abs(found) or 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path, help="a copy of prismmodelchecker/prism-benchmarks")
    parser.add_argument("--only", choices=["budgeted", "unbudgeted"])
    add_clock_option(parser)
    arguments = parser.parse_args()
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)
    cmdpkit.solve(build(arguments.suite, QUERIES[0])[0])  # loads the kernels
    for kind in [arguments.only] if arguments.only else ["budgeted", "unbudgeted"]:
        queries = [each for each in QUERIES if bool(each.budgeted) == (kind == "budgeted")]
        queries.sort(key=lambda each: each.file)
        rows = (compare(arguments.suite, query, arguments.clock) for query in queries)
        print_table(f"The PRISM suite: {kind} queries", rows)


if __name__ == "__main__":
    main()
