"""Find the header in a grid, and tell the rows of data from the rows around them."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from statistics import mode

import numpy as np
import pandas as pd

from .sources import NO_SEPARATOR, Delimited, Row, Sheet
from .values import MISSING, is_number, tidy, warn

SAMPLE_ROWS = 1000
TOTALS = {"total", "totals", "grand total", "subtotal", "sub-total", "totale", "totaal", "summe", "gesamt"}
TOTALS |= {"zwischensumme", "gesamtergebnis", "insgesamt", "total général", "итого", "合计", "合計"}
SUMMARIES = {"sum", "mean", "average", "avg", "median"}  # also honest levels, so they need more evidence
_LABELS = {f(word) + end for word in TOTALS | SUMMARIES for f in (str, str.title, str.capitalize, str.upper)
           for end in ("", ":", " ")}  # fmt: skip


@dataclass(frozen=True)
class Header:
    """A grid's row of column names, with a sample of the filled rows below it."""

    grid: Delimited | Sheet
    line: int
    cells: list[str]
    below: list[Row]

    def sample(self, column: int) -> list[str]:
        """Return the column's first values, without the missing ones."""
        values = (tidy(cells[column]) for _, cells in self.below if column < len(cells))
        return [value for value in values if value.lower() not in MISSING]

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


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", tidy(name)).casefold())


def _extent(cells: list[str]) -> int:
    return max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)


def find_header(grids: Sequence[Delimited | Sheet], names: Collection[str]) -> Header:
    """Return the first row that holds the most `names` and, after that, best spans its table."""
    keys = set(map(_key, names))
    candidates = []
    for grid in grids:
        rows = [row for row in islice(grid.rows(), SAMPLE_ROWS) if "".join(row[1]).strip()]
        if rows:
            usual = mode(_extent(cells) for _, cells in reversed(rows))
            scores = [(len(keys & set(map(_key, c))), min(_extent(c), usual)) for _, c in rows[:200]]
            candidates.append((max(scores), grid, rows, scores.index(max(scores))))
    if not candidates:
        raise ValueError("the file is empty; it needs a row of column names, then rows of data.")
    score, grid, rows, at = max(candidates, key=lambda candidate: candidate[0])
    sheets = [g.name for s, g, *_ in candidates if isinstance(g, Sheet) and s[0] == score[0] == len(keys)]
    if len(sheets) > 1:
        raise ValueError(f"the sheets {sheets} all have these columns; choose one with --sheet.")
    line, cells = rows[at]
    if isinstance(grid, Delimited) and len(cells) == 1 and grid.separator != NO_SEPARATOR:
        return find_header([replace(grid, separator=NO_SEPARATOR)], names)  # "1,5" is then one cell
    above = [n for n, row in rows[:at] if _extent(row) >= _extent(cells) and any(map(is_number, row))]
    _announce(above, "skipped, being above the column names")
    return Header(grid, line, cells, rows[at + 1 :])


def screen_rows(header: Header, factors: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first line of each row from the header down, and which are the header or data."""
    names, width = header.cells, _extent(header.cells)
    usual = max(width, mode([len(cells) for _, cells in header.below] or [0]))
    # Only a row that holds one of these cells, or is oddly shaped, is worth a closer look.
    telling = _LABELS | {"", names[width - 1]}
    regular = min(usual, len(names))
    starts = array("q")
    found: dict[str, list[int]] = defaultdict(list)
    labels: dict[str, list[int]] = defaultdict(list)
    for line, cells in header.grid.rows():
        if line < header.line:
            continue
        starts.append(line)
        if len(cells) == regular and telling.isdisjoint(cells):
            first = cells[0]
            if first[0] not in "#` \t\xa0" and "total" not in first.lower():
                continue
        if line > header.line:
            found[_classify(header, line, cells, width, usual)].append(line)
            if label := _summary_label(cells, factors):
                labels[label].append(line)
    lines = np.asarray(starts)
    skipped = {"a note": found["note"], "a repeated header": found["header"], "units": _units(header)}
    keep = ~np.isin(lines, [n for rows in (found["blank"], *skipped.values()) for n in rows])
    totals = _totals(labels, lines[keep][1:])
    for what, rows in skipped.items():
        _announce(rows, f"skipped as {what}")
    _announce(totals, "skipped as a total or summary; if that is data, change its label")
    _announce(found["ragged"], f"does not have {len(names)} cells; check that none has shifted")
    keep &= ~np.isin(lines, totals)
    if len(names) == 1:  # A lone column writes a missing value as a blank line.
        keep |= np.isin(lines, found["blank"]) & (lines < lines[keep][-1])
    _announce(lines[:-1][np.diff(lines) > 1].tolist(), 'runs on to the next line; check its quotes (")')
    return lines, keep


def _classify(header: Header, line: int, cells: list[str], width: int, usual: int) -> str:
    filled = [cell for cell in cells if cell.strip()]
    if not filled:
        return "blank"
    first, short = filled[0], len(cells) < width
    if cells == header.cells and width > 1:
        return "header"
    comment = first.startswith(("# ", "```")) or (first[0] == "#" and short)
    prose = width > 1 and first[0].isalpha() and (short or ": " in first)
    if (comment and (len(filled) == 1 or len(cells) != usual)) or (prose and len(filled) == 1):
        return "note"
    if "".join(cells[len(header.cells) :]).strip():
        raise ValueError(
            f"line {line} has {len(cells)} cells but the header has {len(header.cells)}; "
            "name every column, and put quotes around a value that holds the separator."
        )
    return "data" if len(cells) in (width, usual, len(header.cells)) else "ragged"


def _summary_label(cells: list[str], factors: Collection[int]) -> str | None:
    words = [cell.strip(" :").lower() for cell in cells]
    if not TOTALS.isdisjoint(words):
        return "total"
    column, first = next(((i, word) for i, word in enumerate(words) if word), (0, ""))
    return first if "total" in first.split() or (first in SUMMARIES and column not in factors) else None


def _totals(labels: dict[str, list[int]], lines: np.ndarray) -> list[int]:
    """Pick the total rows. "Average" or "North total" must be unique, and last or beside a sure total."""
    sure = labels.get("total", [])
    if len(sure) > len(lines) / 2:
        sure = []
    likely = {rows[0] for label, rows in labels.items() if label != "total" and len(rows) == 1}
    if sure:
        return sorted({*sure, *likely})
    return sorted(likely.intersection(lines[max(1, len(lines) - len(likely)) :].tolist()))


def _units(header: Header) -> list[int]:
    """Return the first row's line if it has no number, and words or dashes above columns of numbers."""
    if len(header.below) < 2 or any(map(is_number, header.below[0][1])):
        return []
    line, cells = header.below[0]
    words = [
        cell.strip()
        for i, cell in enumerate(cells)
        if tidy(cell).lower() not in MISSING and (rest := header.sample(i)[1:6]) and all(map(is_number, rest))
    ]
    units = [word for word in words if not re.match(r"\W*\d(?!/)", word)]
    dashes = len(cells) > 1 and set(map(tidy, cells)) <= {"", "-", "–", "—"}
    return [line] if len(units) > 1 or dashes or any(unit[0] in "([" for unit in units) else []


def drop_unlabelled_total(table: pd.DataFrame) -> pd.DataFrame:
    """Drop a last row that adds up the rows above it too well for chance."""
    evidence = 0
    for _, column in table.select_dtypes("number").items():
        above, last = column.to_numpy()[:-1], column.iloc[-1]
        terms = np.abs(above[np.abs(above) > 0])
        if len(terms) >= 3 and last != 0 and np.isclose(np.nansum(above), last, rtol=1e-9, atol=0):
            evidence += 2 if len(terms) >= 5 and (abs(last) > terms.max() or last % 1) else 1
    if evidence < 2:
        return table
    _announce([table.index[-1]], "skipped as the total of the rows above; if that is data, move it up")
    return table.iloc[:-1]


def _announce(lines: Sequence[int], what: str) -> None:
    if lines:
        more = f" (and {len(lines) - 1} more, up to line {lines[-1]})" if len(lines) > 1 else ""
        warn(f"Line {lines[0]}{more} {what}.")
