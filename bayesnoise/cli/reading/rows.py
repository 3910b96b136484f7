"""Tell the rows of data from the notes, units and totals among them."""

import re
from collections import defaultdict
from collections.abc import Collection
from statistics import mode

import numpy as np
import pandas as pd

from .cells import AS_DATA, is_missing, mention_lines, tidy
from .delimited import Delimited
from .header import Header, extent
from .numbers import is_number
from .totals import DOUBTFUL, WORDS, Label, find_totals, label_of


def read_rows(
    header: Header, used: list[int], mark: str, levels: Collection[str], as_typed: bool
) -> tuple[pd.DataFrame, list[int]]:
    """Return the `used` cells of the rows of data, by line and position, and the lines of the other rows.

    `mark` is the file's likely decimal mark. A cell among `levels` is never taken for a note or a total.
    """
    table, labels, found = _scan(header, used, levels, as_typed)
    if len(header.cells) == 1 and len(table):  # A lone column writes a missing value as a blank line.
        inner = [line for line in found.pop("blank", []) if line < table.index[-1]]
        table = table.reindex(table.index.union(inner), fill_value="")
    totals, doubtful = find_totals(header, table, labels, mark)
    if as_typed:
        doubtful = totals
    else:
        found["units"] = [line for line in _units(header) if line in table.index and line not in totals]
        found["a total or summary"] = totals
        table = table.drop(found["units"] + totals)
    skipped = found["blank"]
    for what in ("units", "a note", "a repeated header", "a total or summary"):
        mention_lines(found[what], f"skipped as {what}; {AS_DATA}")
        skipped += found[what]
    mention_lines(doubtful, DOUBTFUL)
    mention_lines(found["ragged"], f"does not have {len(header.cells)} cells; check that none has shifted")
    mention_lines(found["runs on"], 'runs on over lines that look like rows; check its quotes (")')
    return table.rename_axis("line"), sorted(skipped)


def _scan(
    header: Header, used: list[int], levels: Collection[str], as_typed: bool
) -> tuple[pd.DataFrame, dict[int, Label], dict[str, list[int]]]:
    """Return the cells of the rows that may be data, the labels of possible totals, and odd lines by kind."""
    grid, names, width = header.grid, header.cells, extent(header.cells)
    usual = max(width, mode([len(cells) for _, cells in header.below] or [0]))
    values = {tidy(cell) for _, cells in header.below if extent(cells) > 1 for cell in cells[:1]} | {*levels}
    # Only a row that holds one of these cells, or is oddly shaped, is worth a closer look.
    telling, regular = WORDS | {"", names[width - 1]}, min(usual, len(names))
    found: dict[str, list[int]] = defaultdict(list)
    labels: dict[int, Label] = {}
    lines: list[int] = []
    picked: list[str] = []
    for line, cells in grid.rows():
        if line <= header.line:
            continue
        if "\n" in "".join(cells) and isinstance(grid, Delimited) and grid.swallows_rows(cells, width):
            found["runs on"].append(line)
        plain = len(cells) == regular and telling.isdisjoint(cells)
        if not plain or cells[0][0] in "#` \t\xa0" or "total" in cells[0].lower():
            what = _decoration(cells, names, width, usual, values, apart=line - 1 in found["blank"][-1:])
            if what and (what == "blank" or not as_typed):
                found[what].append(line)
                continue
            if "".join(cells[len(names) :]).strip():
                raise ValueError(
                    f"line {line} has {len(cells)} cells but the header has {len(names)}; "
                    "name every column, and put quotes around a value that holds the separator."
                )
            if len(cells) not in (width, usual, len(names)):
                found["ragged"].append(line)
            if (label := label_of(cells)) and label.text not in levels:
                labels[line] = label
            cells = cells + [""] * (width - len(cells))
        lines.append(line)
        picked.extend(map(cells.__getitem__, used))
    table = pd.DataFrame(np.array(picked, "O").reshape(len(lines), len(used)), lines, used, dtype=object)
    return table, labels, found


def _decoration(
    cells: list[str], names: list[str], width: int, usual: int, values: set[str], apart: bool
) -> str | None:
    """Say what a row is, if it is no data. `values` are known to be data; `apart` is below a blank row."""
    filled = [cell for cell in cells if cell.strip()]
    if not filled:
        return "blank"
    if cells == names and width > 1:
        return "a repeated header"
    first, short = filled[0], len(cells) < width
    comment = first.startswith(("# ", "```")) or (first[0] == "#" and short)
    aside = len(cells) <= len(names) and not "".join(cells[:width]).strip()
    if aside or (comment and len(filled) > 1 and len(cells) != usual):
        return "a note"
    prose = width > 1 and first[0].isalpha() and (short or apart or ": " in first)
    return "a note" if (comment or prose) and len(filled) == 1 and tidy(first) not in values else None


def _units(header: Header) -> list[int]:
    """Return the first row's line if it has no number, and words or dashes above columns of numbers."""
    if len(header.below) < 2 or any(map(is_number, header.below[0][1])):
        return []
    line, cells = header.below[0]
    words = [
        cell.strip()
        for i, cell in enumerate(cells)
        if not is_missing(cell) and (rest := header.sample(i)[1:6]) and all(map(is_number, rest))
    ]
    units = [word for word in words if not re.match(r"\W*\d(?!/)", word)]
    dashes = len(cells) > 1 and set(map(tidy, cells)) <= {"", "-", "–", "—"}
    return [line] if len(units) > 1 or dashes or any(unit[0] in "([" for unit in units) else []
