"""Read named columns from a CSV, TSV or xlsx file as people save them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from bayesnoise._util.warnings import warn

from .cells import Stored, tidy
from .columns import Kind, Style, convert, mention_text
from .delimited import NO_SEPARATOR, Delimited, open_text
from .header import Header, find_header
from .numbers import Marks, decimal_marks, split_bounds
from .rows import read_rows
from .times import date_orders
from .totals import drop_unlabelled_total
from .workbook import SIGNATURES, Sheet, open_sheets

__all__ = ["Contents", "Kind", "ReadOptions", "read_file"]


@dataclass(frozen=True)
class ReadOptions:
    """What a file may not settle by itself. Each field is the command-line flag of the same name."""

    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    as_typed: bool = False


@dataclass(frozen=True, eq=False)
class Contents:
    frame: pd.DataFrame  # the columns under the names given, indexed by line
    skipped: list[int]  # the lines of the blank rows, notes and labelled totals below the header
    sides: pd.Series | None  # of the `bounded` column, by line: -1 for "<3", 1 for ">3", and 0 for "3"


def read_file(
    path: Path,
    columns: Mapping[str, Kind],
    *,
    others: bool = False,
    levels: Mapping[str, Collection[str]] | None = None,
    totals: bool = True,
    bounded: str | None = None,
    options: ReadOptions = ReadOptions(),
) -> Contents:
    """Read the named columns of a file, with a warning for each guess.

    Args:
        path: A CSV, TSV or xlsx file.
        columns: Each column's name, and what it must hold.
        others: Whether to add every other named column that is not empty.
        levels: The known levels of text columns. A cell that matches one is given its spelling.
        totals: Whether to skip a last row that has no label but is the sum of the rows above.
        bounded: One of `columns`, in which a cell such as "<0.5" is that number with a side.
        options: Answers to what the file leaves ambiguous.

    Raises:
        ValueError: With one line that names the cause, the cell and the fix.
        OSError: If the file cannot be opened.
    """
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a CSV, TSV or xlsx file.")
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file; check its name and folder.")
    try:
        data = path.read_bytes()
        is_workbook = data.startswith(SIGNATURES)
        grids = open_sheets(data, options.sheet) if is_workbook else open_text(data, options.encoding)
        header = find_header(grids, columns)
        read = _read(header, _choose(header, columns, others), columns, levels or {}, bounded, options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    frame = read.frame[[name for name, each in read.frame.items() if name in columns or each.notna().any()]]
    frame = drop_unlabelled_total(frame, options.as_typed) if totals else frame
    return Contents(frame, read.skipped, None if read.sides is None else read.sides[frame.index])


def _read(
    header: Header,
    names: dict[int, str],
    kinds: Mapping[str, Kind],
    levels: Mapping[str, Collection[str]],
    bounded: str | None,
    options: ReadOptions,
) -> Contents:
    grid, style, sides = header.grid, _style(header, options), None
    known = {level for each in levels.values() for level in each}
    table, skipped = read_rows(header, list(names), style.marks.settled or ".", known, options.as_typed)
    if isinstance(grid, Sheet):
        grid.mention(header.line, table.index, names)
    if table.index.empty:
        raise ValueError(f"there are no rows of data below the column names on line {header.line}.")
    quoted = grid.quoted_digits(table.index[0]) if isinstance(grid, Delimited) else []
    values = {}
    for i, name in names.items():
        cells = typed = table.pop(i).rename(name)
        kind = kinds.get(name, "any")
        if name == bounded:
            cells, sides = split_bounds(typed)
        values[name] = convert(cells, kind, style, levels.get(name, ()))
        if values[name].dtype == float and (isinstance(grid, Sheet) or i in quoted):
            mention_text(typed, kind)
    return Contents(pd.DataFrame(values, table.index), skipped, sides)


def _choose(header: Header, columns: Collection[str], others: bool) -> dict[int, str]:
    """Return the name in the result of each position to read."""
    names: dict[int, str] = {}
    for name in columns:
        position = header.locate(name)
        if position is None:
            raise header.no_column(name)
        if names.setdefault(position, name) != name:
            raise ValueError(f"{names[position]!r} and {name!r} are the same column; spell it one way.")
    for position, name in enumerate(map(tidy, header.cells) if others else ()):
        if position in names:
            continue
        if name in names.values():
            raise ValueError(f"two columns are called {name!r}; rename one.")
        if name:
            names[position] = name
        elif header.sample(position):
            warn([f"Column {position + 1} is left out because it has no name."])
    return names


def _style(header: Header, options: ReadOptions) -> Style:
    # A stored number says nothing about how the text around it was typed.
    typed = {tidy(cell) for _, cells in header.below for cell in cells if not isinstance(cell, Stored)}
    text, grid = pd.Series(list(typed), dtype="str"), header.grid
    given = options.decimal and {"point": ".", "comma": ","}[options.decimal]
    point_is_usual = isinstance(grid, Delimited) and grid.separator in (",", NO_SEPARATOR)
    marks = Marks(given, decimal_marks(text), point_is_usual)
    return Style(marks, options.dates, date_orders(text), options.as_typed)
