"""The work that a search may do, which grows with the table, and its progress bar."""

import math

from bayesnoise._util.progress import Report

STEPS = 100  # of the progress bar
_FIRST_STEPS = 25  # of those, for the first model, which is fitted whatever it costs
_A_ROOT_ROW, _LEAST_ROWS = 4e9, 1_000  # operations for each unit of √rows: 1,000 rows get about five seconds
_A_PASS, _ALWAYS_AFFORDED = 3e9, 300  # the chosen model's most rows × columns²; columns always allowed


class Budget:
    def __init__(self, rows: int, effort: float, report: Report) -> None:
        self.total, self.spent = effort * _A_ROOT_ROW * math.sqrt(max(rows, _LEAST_ROWS)), 0.0
        # The chosen model is fitted to all the rows, in about a hundred passes.
        self.widest = max(int(math.sqrt(effort * _A_PASS / rows)), _ALWAYS_AFFORDED)
        self._report, self._shown, self._stage = report, 0, range(_FIRST_STEPS)

    def spend(self, operations: float) -> None:
        """Count these operations as spent, and move the bar.

        The bar stops short of its end, since the last choice of the law is made whatever it costs.
        """
        self.spent += operations
        done = int(len(self._stage) * self.spent / self.total)
        self._show(self._stage[min(done, len(self._stage) - 1)])

    def begin(self) -> None:
        """Count the work from here on. What came before was needed for any model at all."""
        self.spent, self._stage = 0.0, range(_FIRST_STEPS, STEPS)

    def left(self, share: float = 1.0) -> float:
        """Return the operations that are left of this share of the whole."""
        return share * self.total - self.spent

    def allows(self, operations: float, share: float = 1.0) -> bool:
        return operations <= self.left(share)

    def finish(self) -> None:
        self._show(STEPS)

    def _show(self, steps: int) -> None:
        self._report(steps - self._shown)
        self._shown = steps
