"""Small saddle problems, by the dual simplex method of HiGHS from the last basis."""

import highspy
import numpy as np

from cmdpkit.common.highs import new_highs
from cmdpkit.offline.engines.deviation import Watch
from cmdpkit.offline.engines.exact.saddle import Saddle, SaddlePoint

PIVOTS_PER_REPORT = 250
# A cold solve takes about ten pivots for each row.
MAX_PIVOTS_PER_ROW = 1_000


class Simplex:
    """A bound on y is the price of a slack column, one on each side of its row."""

    def __init__(self) -> None:
        self._highs = new_highs()
        self._highs.setOptionValue("simplex_iteration_limit", PIVOTS_PER_REPORT)
        self._last: Saddle | None = None

    def solve(self, saddle: Saddle, watch: Watch) -> SaddlePoint:
        highs = self._highs
        self._load(saddle)
        pivots = 0
        while pivots < MAX_PIVOTS_PER_ROW * len(saddle.bounds):
            highs.run()
            pivots += highs.getInfo().simplex_iteration_count
            if highs.getModelStatus() != highspy.HighsModelStatus.kIterationLimit:
                break
            watch(0, None)
        solution = highs.getSolution()
        return SaddlePoint(
            np.array(solution.col_value[: len(saddle.caps)]).clip(0, saddle.caps),
            np.negative(solution.row_dual).clip(saddle.lower, saddle.upper),
            pivots,
            highs.getModelStatus() == highspy.HighsModelStatus.kOptimal,
        )

    def _load(self, saddle: Saddle) -> None:
        highs, matrix = self._highs, saddle.matrix
        pairs, rows = matrix.shape
        priced = np.isfinite(saddle.upper)
        cost = np.concatenate((-saddle.reward, -saddle.lower, np.where(priced, saddle.upper, 0)))
        upper = np.concatenate((saddle.caps, np.full(rows, np.inf), np.where(priced, np.inf, 0)))
        columns, lower = np.arange(len(cost), dtype=np.int32), np.zeros(len(cost))
        each_row = columns[:rows]
        if self._last is not None and self._last.matrix is matrix:
            highs.changeColsCost(len(cost), columns, cost)
            highs.changeColsBounds(len(cost), columns, lower, upper)
            highs.changeRowsBounds(rows, each_row, saddle.bounds, saddle.bounds)  # type: ignore[attr-defined]
        else:
            basis = highs.getBasis()
            highs.clearModel()
            highs.addRows(rows, saddle.bounds, saddle.bounds, 0, each_row[:0], each_row[:0], cost[:0])
            highs.addCols(
                len(cost),
                cost,
                lower,
                upper,
                matrix.nnz + 2 * rows,
                np.concatenate((matrix.indptr[:pairs], matrix.nnz + columns[: 2 * rows])),
                np.concatenate((matrix.indices, each_row, each_row)),
                np.concatenate((matrix.data, np.ones(rows), -np.ones(rows))),
            )
            if basis.valid:
                highs.setBasis(basis)
        self._last = saddle
