"""The time and peak memory of whole offline jobs, from a log in memory to a certificate."""

import argparse
import time

from benchmarks.measure import in_fresh_process, print_table, timed
from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log

# States, rows and options.
RANDOM_CASES = (
    (50, 20_000, {}),
    (50, 500_000, {}),
    (50, 500_000, {"gradient": "sample"}),
    (50, 500_000, {"basis": "finite_sample"}),
    (2_500, 1_000_000, {}),
)
LARGEST_CASE = (20_000, 10_000_000, {})


def measure(problem: Problem, log: Log, options: dict[str, str]) -> dict[str, object]:
    prepare("adaptive-dpdl", machine(), log=sample_log(machine(), episodes=50), options=options).run()
    start = time.process_time()
    seconds, output = timed(lambda: prepare("adaptive-dpdl", problem, log=log, options=options).run())
    return {
        "States": len(log.states),
        "Rows": len(log),
        "Options": ", ".join(options.values()) or "default",
        "Verdict": output.result.certificate.verdict,
        "Rounds": len(output.result.certificate.verify),
        "Seconds": seconds,
        "CPU seconds": time.process_time() - start,
    }


def random_job(states: int, rows: int, options: dict[str, str]) -> dict[str, object]:
    drawn = random_cmdp(states, 4, constraints=2)
    anywhere = dict.fromkeys(drawn.space().states, 1 / states)
    problem = Problem(drawn.spec.model_copy(update={"initial": anywhere}), drawn.transitions)
    return {"Problem": "random, 2 constraints"} | measure(problem, sample_log(problem, rows=rows), options)


def icu_job() -> dict[str, object]:
    from examples.icu_sepsis_dose import icu_sepsis

    problem, ward, clinicians = icu_sepsis()
    return {"Problem": "ICU-Sepsis"} | measure(problem, sample_log(ward, clinicians, episodes=170_000), {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip-largest", action="store_true")
    largest = [] if parser.parse_args().skip_largest else [(random_job, *LARGEST_CASE)]
    jobs = [*((random_job, *case) for case in RANDOM_CASES), (icu_job,), *largest]
    runs = (in_fresh_process(*job) for job in jobs)
    print_table("Adaptive-DPDL on a log", (row | {"Peak MB": memory} for row, memory in runs))


if __name__ == "__main__":
    main()
