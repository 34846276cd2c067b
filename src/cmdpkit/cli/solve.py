"""`cmdpkit solve`, which needs no server."""

from typing import Any

import cmdpkit
from cmdpkit.cli import output
from cmdpkit.cli.arguments import SolveCommand


class LocalSolve(SolveCommand):
    """Solve a problem here, with no server."""

    def run(self, options: dict[str, Any]) -> None:
        with output.progress_bar("Solving") as advance:
            with self.reading_model() as columns:
                problem = cmdpkit.read_problem(self.problem, self.transitions, columns=columns)
            with self.reading_policy() as columns:
                judged = self.evaluate and cmdpkit.read_policy(self.evaluate, columns=columns)
            solution = cmdpkit.solve(
                problem,
                cmdpkit.read_log(self.data, **self.log_options()) if self.data else None,
                algorithm=self.algorithm,
                policy=judged,
                options=options,
                seed=self.seed,
                progress=advance,
            )
        if self.policy:
            output.write_policy(
                solution.alternatives.get(self.which) if self.which else solution.policy, self.policy
            )
        output.finish(
            solution.result, self.as_json, self.require_certified, solution.input_notes, solution.policy
        )
