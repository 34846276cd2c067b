"""`cmdpkit solve`, which needs no server."""

from typing import Any

import cmdpkit
from cmdpkit.cli import output
from cmdpkit.cli.arguments import ColumnNames, SolveCommand


class LocalSolve(SolveCommand):
    """Solve a problem here, with no server."""

    def run(self, of_model: ColumnNames, of_log: ColumnNames, options: dict[str, Any]) -> None:
        with output.progress_bar("Solving") as advance:
            solution = cmdpkit.solve(
                cmdpkit.read_problem(self.problem, self.transitions, columns=of_model),
                self.data and cmdpkit.read_log(self.data, columns=of_log, last_row=self.last_row),
                algorithm=self.algorithm,
                policy=self.evaluate,
                options=options,
                seed=self.seed,
                progress=advance,
            )
        if self.policy:
            output.write_policy(solution.policy, self.policy)
        output.finish(solution.result, self.as_json, self.require_certified, solution.input_notes)
