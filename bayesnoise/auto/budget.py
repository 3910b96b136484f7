"""The work that a search may do, which grows with the table, and its progress bar."""

import math

from bayesnoise._util.progress import Report

STEPS = 100  # of the bar
_A_ROOT_ROW, _LEAST_ROWS = 4e9, 1_000  # operations for each unit of √rows: 1,000 rows get about five seconds


class Budget:
    def __init__(self, rows: int, effort: float, report: Report) -> None:
        self.total, self.spent = effort * _A_ROOT_ROW * math.sqrt(max(rows, _LEAST_ROWS)), 0.0
        self._report, self._shown = report, 0

    def spend(self, operations: float) -> None:
        """The bar stops short of its end, since the last choice of the law is made whatever it costs."""
        self.spent += operations
        self._show(min(int(STEPS * self.spent / self.total), STEPS - 1))

    def allows(self, operations: float, share: float = 1.0) -> bool:
        """Whether so much more work would stay within this share of the whole."""
        return self.spent + operations <= share * self.total

    def finish(self) -> None:
        self._show(STEPS)

    def _show(self, steps: int) -> None:
        self._report(steps - self._shown)
        self._shown = steps
