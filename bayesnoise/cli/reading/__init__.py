"""Read named columns from a CSV, TSV or xlsx file as people save them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from .cells import ReadOptions
from .delimited import Delimited, open_text
from .layout import drop_unlabelled_total, find_header, read_rows
from .values import Kind, convert, split_bounds

if TYPE_CHECKING:
    from .workbooks import Sheet

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the first bytes of xlsx and ods, and of xls


class Contents(NamedTuple):
    frame: pd.DataFrame  # the columns under the names given, indexed by line
    skipped: list[int]  # the lines of the blank rows, notes and labelled totals below the header
    sides: pd.Series | None  # of the `bounded` column, by line: -1 for "<3", 1 for ">3", and 0 for "3"
    kept: pd.DataFrame  # the columns of `keep`, as text, by line


def read_file(
    path: Path,
    columns: Mapping[str, Kind],
    *,
    options: ReadOptions,
    others: bool = False,  # whether to add every other named column that is not empty, as with no `columns`
    optional: Collection[str] = (),  # those of `columns` that the file may lack
    levels: Mapping[str, Collection[str]] | None = None,  # a cell that matches one is given its spelling
    totals: bool = True,  # whether to skip a last row that has no label but is the sum of the rows above
    bounded: str | None = None,  # the column in which a cell such as "<0.5" is that number with a side
    keep: Collection[str] = (),  # columns to return as they were typed
) -> Contents:
    """Read `columns`, with a warning for each guess, or raise one line that names the cause and the fix."""
    if path.is_dir() or not path.exists():
        raise FileNotFoundError(f"{path}: no such file; check its name and folder.")
    data, levels = path.read_bytes(), levels or {}
    try:
        grids = _open(data, options)
        header = find_header(grids, [*columns, *keep])
        if absent := [name for name in optional if not header.has(name)]:
            columns = {name: kind for name, kind in columns.items() if name not in absent}
            header = find_header(grids, [*columns, *keep])
        names = header.choose(columns, others or not columns)
        style = header.style(options)
        samples = {i: header.sample(i) for i in names if columns.get(names[i]) not in ("text", "date")}
        table, skipped = read_rows(header, names, samples, style, set().union(*levels.values()))
        cells, sides = {name: table.pop(i).rename(name) for i, name in names.items()}, None
        if bounded in cells:
            cells[bounded], sides = split_bounds(cells[bounded])
        values = [convert(cells[n], columns.get(n, "any"), style, levels.get(n, ())) for n in cells]
        kept = header.typed(keep, table.index)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    frame = pd.DataFrame({v.name: v for v in values if v.name in columns or v.notna().any()}, table.index)
    frame = drop_unlabelled_total(frame, options.as_typed) if totals else frame
    return Contents(frame, skipped, None if sides is None else sides.iloc[: len(frame)], kept[: len(frame)])


def _open(data: bytes, options: ReadOptions) -> Sequence["Delimited | Sheet"]:
    if not data.startswith(_WORKBOOKS):
        return open_text(data, options)
    from .workbooks import open_sheets  # only now, as openpyxl is slow to import

    return open_sheets(data, options)
