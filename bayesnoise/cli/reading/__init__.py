"""Read a table from a CSV, TSV or xlsx file as people save them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd

from .layout import Header, drop_unlabelled_total, find_header, screen_rows
from .sources import NO_SEPARATOR, Delimited, Sheet, open_grids
from .values import (
    Kind,
    Style,
    convert,
    date_orders,
    decimal_marks,
    is_number,
    tidy,
    warn,
    warn_of_day_counts,
)

__all__ = ["ReadOptions", "read_table"]


@dataclass(frozen=True)
class ReadOptions:
    """What a file may not settle by itself. Each field is the command-line flag of the same name.

    Attributes:
        encoding: A text file's encoding, such as "cp1251".
        decimal: The decimal mark, "point" or "comma".
        dates: The order in a date such as 01/02/2024, "dmy" or "mdy".
        sheet: The name of a workbook's sheet.
    """

    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise ValueError(f"--decimal is point or comma, not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy"):
            raise ValueError(f"--dates is dmy or mdy, not {self.dates!r}.")


def read_table(
    path: str | PathLike[str],
    columns: Mapping[str, Kind],
    *,
    others: bool = False,
    optional: Collection[str] = (),
    levels: Mapping[str, Collection[str]] | None = None,
    totals: bool = True,
    options: ReadOptions = ReadOptions(),
) -> pd.DataFrame:
    """Read the named columns of a file, with a warning for anything skipped that might be data.

    Args:
        path: A CSV, TSV or xlsx file.
        columns: Each column's name, and "number", "date", "text" or "any" to infer which.
        others: Whether to add every other named column that is not empty.
        optional: Those of `columns` that the file may lack.
        levels: The known levels of text columns. A cell that matches one is given its spelling.
        totals: Whether to skip a last row that has no label but is the sum of the rows above.
        options: Answers to what the file leaves ambiguous.

    Returns:
        The columns under the names given, as float64, naive datetime64 or str, indexed by line number.

    Raises:
        ValueError: With one line that names the cause, the cell and the fix.
        OSError: If the file cannot be opened.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a CSV, TSV or xlsx file.")
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file; check its name and folder.")
    try:
        header = find_header(open_grids(path, options.encoding, options.sheet), columns)
        names = _choose(header, columns, optional, others)
        kinds = {i: columns.get(name, "any") for i, name in names.items()}
        table = _read(header, names, kinds, levels or {}, options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    table = drop_unlabelled_total(table) if totals else table
    return table[[name for name in table if name in columns or table[name].notna().any()]]


def _choose(
    header: Header, columns: Collection[str], optional: Collection[str], others: bool
) -> dict[int, str]:
    """Return the name in the result of each position to read."""
    names: dict[int, str] = {}
    for name in columns:
        position = header.locate(name)
        if position is None and name not in optional:
            raise header.no_column(name)
        if position is not None and names.setdefault(position, name) != name:
            raise ValueError(f"{names[position]!r} and {name!r} are the same column; spell it one way.")
    for position, name in enumerate(map(tidy, header.cells) if others else ()):
        if position in names:
            continue
        if name in names.values():
            raise ValueError(f"two columns are called {name!r}; rename one.")
        if name:
            names[position] = name
        elif header.sample(position):
            warn(f"Column {position + 1} is left out because it has no name.")
    return names


def _style(header: Header, options: ReadOptions) -> Style:
    grid = header.grid
    if isinstance(grid, Sheet):  # A stored number says nothing about how the text around it was typed.
        rows = [grid.values[line - 1] for line, _ in header.below]
    else:
        rows = [cells for _, cells in header.below]
    text = pd.Series(
        list({tidy(cell) for cells in rows for cell in cells if isinstance(cell, str)}), dtype="str"
    )
    decimal = options.decimal and {"point": ".", "comma": ","}[options.decimal]
    point_is_usual = isinstance(grid, Delimited) and grid.separator in (",", NO_SEPARATOR)
    return Style(decimal, options.dates, decimal_marks(text), date_orders(text), point_is_usual)


def _read(
    header: Header,
    names: dict[int, str],
    kinds: dict[int, Kind],
    levels: Mapping[str, Collection[str]],
    options: ReadOptions,
) -> pd.DataFrame:
    lines, keep = screen_rows(header, factors=[i for i, kind in kinds.items() if kind == "text"])
    index = pd.Index(lines[keep][1:], name="line")
    if index.empty:
        raise ValueError(f"there are no rows of data below the column names on line {header.line}.")
    style, used = _style(header, options), sorted(names)
    if isinstance(header.grid, Sheet):
        cells = header.grid.cells(keep, used)
    else:
        # Once the decimal mark is known, pandas can parse columns of plain numbers by itself.
        marks = (
            {style.decimal}
            if style.decimal
            else style.marks_seen or ({"."} if style.point_is_usual else set())
        )
        numeric = [
            i for i in used if kinds[i] in ("number", "any") and all(map(is_number, header.sample(i)[1:20]))
        ]
        plain = [i for i in numeric if len(marks) == 1 and len(header.sample(i)) > 1]
        cells = header.grid.cells(lines, keep, used, plain, min(marks, default="."))
    table = {
        name: convert(cells.pop(i).set_axis(index).rename(name), kinds[i], style, levels.get(name, ()))
        for i, name in names.items()
    }
    for name in (names[i] for i in used if kinds[i] == "any"):
        warn_of_day_counts(table[name])
    return pd.DataFrame(table, index)
