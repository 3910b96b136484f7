"""Find the row of column names: the first that holds the names that are wanted."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from statistics import mode

from .cells import Row, is_missing, mention_lines, tidy
from .delimited import NO_SEPARATOR, Delimited
from .numbers import is_number
from .workbook import Sheet

SAMPLE_ROWS = 1000
HEADER_ROWS = 200


@dataclass(frozen=True)
class Header:
    """A grid's row of column names, with a sample of the filled rows below it."""

    grid: Delimited | Sheet
    line: int
    cells: list[str]
    below: list[Row]

    def sample(self, column: int) -> list[str]:
        """Return the column's first values, without the missing ones."""
        return [
            tidy(row[column]) for _, row in self.below if column < len(row) and not is_missing(row[column])
        ]

    def locate(self, name: str) -> int | None:
        """Return the position of the column that spells `name` most closely, if any does."""
        for form in (str, tidy, _key):
            found = [i for i, cell in enumerate(self.cells) if form(cell) == form(name)]
            if len(found) > 1:
                raise ValueError(
                    f"columns {found[0] + 1} and {found[1] + 1} both match {name!r}; rename one."
                )
            if found:
                return found[0]
        return None

    def no_column(self, name: str) -> ValueError:
        names = {_key(cell): tidy(cell)[:60] for cell in self.cells if cell.strip()}
        hint = "".join(
            f" Did you mean {names[key]!r}?" for key in get_close_matches(_key(name), names, 1, 0.5)
        )
        listed = ", ".join(map(repr, islice(names.values(), 40))) + (", …" if len(names) > 40 else "")
        return ValueError(f"no column is called {name!r}; line {self.line} has {listed}.{hint}")


def extent(cells: list[str]) -> int:
    """Count the cells up to the last filled one."""
    return max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)


def find_header(grids: Sequence[Delimited | Sheet], names: Collection[str]) -> Header:
    """Return the first row that holds the most `names`, can be seen and, after that, best spans its table."""
    keys = set(map(_key, names))
    candidates = []
    fault = ValueError("the file is empty; it needs a row of column names, then rows of data.")
    for grid in grids:
        rows: list[Row] = []
        try:
            rows.extend(row for row in islice(grid.rows(), SAMPLE_ROWS) if "".join(row[1]).strip())
        except ValueError as error:  # Under the wrong separator, sound quotes can look broken.
            fault = error
        if rows:
            usual = mode(extent(cells) for _, cells in reversed(rows))
            seen = not (isinstance(grid, Sheet) and grid.hidden)
            scores = [
                (len(keys & set(map(_key, c))), seen, min(extent(c), usual)) for _, c in rows[:HEADER_ROWS]
            ]
            candidates.append((max(scores), grid, rows, scores.index(max(scores))))
    if not candidates:
        raise fault
    score, grid, rows, at = max(candidates, key=lambda candidate: candidate[0])
    sheets = [g.name for s, g, *_ in candidates if isinstance(g, Sheet) and s[:2] == (len(keys), score[1])]
    if len(sheets) > 1:
        raise ValueError(f"the sheets {sheets} all have these columns; choose one with --sheet.")
    line, cells = rows[at]
    if isinstance(grid, Delimited) and len(cells) == 1 and grid.separator != NO_SEPARATOR:
        return find_header([replace(grid, separator=NO_SEPARATOR)], names)  # "1,5" is then one cell
    above = [n for n, row in rows[:at] if extent(row) >= extent(cells) and any(map(is_number, row))]
    mention_lines(above, "skipped, being above the column names")
    return Header(grid, line, cells, rows[at + 1 :])


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", tidy(name)).casefold())
