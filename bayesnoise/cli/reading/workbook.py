"""A workbook's sheets as rows of cells, in the text that the user sees."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as UnpackError

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayesnoise._util.warnings import warn

from . import xlsx
from .cells import NotText, Row, Stored, mention_lines

ZIP_SIGNATURE = b"PK\x03\x04"
SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    name: str
    hidden: bool
    cells: dict[int, list[str]]  # of the rows that are not blank, by line
    remarks: dict[str, list[xlsx.Place]]  # what to say of these cells, should they be used
    hidden_rows: list[int]
    hidden_columns: list[range]

    def rows(self) -> Iterator[Row]:
        return ((line, self.cells.get(line, [])) for line in range(1, max(self.cells, default=0) + 1))

    def mention(self, header: int, lines: pd.Index, names: Mapping[int, str]) -> None:
        """Warn of whatever the user can't see in these lines and columns, below the `header` line."""
        if self.hidden:
            warn([f"The sheet {self.name!r} is read although it is hidden."])
        mention_lines(
            lines.intersection(self.hidden_rows), "is read although it is hidden; delete it to leave it out"
        )
        for position, name in names.items():
            if any(position in columns for columns in self.hidden_columns):
                warn([f"Column {name!r} is read although it is hidden."])
            for what, places in self.remarks.items():
                used = sorted(line for line, column in places if column == position and line > header)
                mention_lines(used, f"of column {name!r} {what}")


def open_sheets(data: bytes, wanted: str | None) -> list[Sheet]:
    """Return the sheet that is `wanted`, or else every one that is within the limits."""
    sheets, refusals = [], []
    try:
        parts = xlsx.Parts(ZipFile(io.BytesIO(data))) if data.startswith(ZIP_SIGNATURE) else None
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for each in book.sheets_metadata:
            if wanted is not None and each.name.casefold() != wanted.casefold():
                continue
            xml = parts.sheet(each.name) if parts else b""
            if why := xlsx.too_sparse(xml):
                refusals.append(f"sheet {each.name!r} {why}.")
            else:
                hidden = wanted is None and each.visible != SheetVisibleEnum.Visible
                sheets.append(_sheet(book.get_sheet_by_name(each.name), hidden, parts, xml))
    except (CalamineError, BadZipFile, UnpackError, ParseError, KeyError, EOFError, RuntimeError) as error:
        raise ValueError(f"not a readable workbook ({error}); save it again as xlsx or CSV.") from None
    if refusals and not any(sheet.cells and not sheet.hidden for sheet in sheets):
        raise ValueError(f"the {refusals[0]}")
    if not sheets:
        raise ValueError(f"no sheet is called {wanted!r}; give --sheet one of {book.sheet_names}.")
    warn(f"A sheet is left out: the {each}" for each in refusals)
    return sheets


def _sheet(sheet: CalamineSheet, hidden: bool, parts: xlsx.Parts | None, xml: bytes) -> Sheet:
    values = enumerate(sheet.to_python(skip_empty_area=False), 1)
    cells = {line: list(map(_as_text, row)) for line, row in values if row.count("") < len(row)}
    for (line, column), width in parts.padded(xml) if parts else ():
        if "".join(cells.get(line, [])[column : column + 1]).isdigit():
            cells[line][column] = cells[line][column].zfill(width)
    copied = []
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for value in cells.get(top + 1, [])[column : column + 1]:
            for line in filter(cells.__contains__, range(top + 2, bottom + 2)):
                cells[line][column] = value
                if isinstance(value, Stored):
                    copied.append((line, column))
    remarks = {
        "is merged with the cell above, so that its number counts again": copied,
        "holds a formula with no stored result, and is read as missing or 0; "
        "open the workbook in a spreadsheet, recalculate and save it": list(
            parts.uncalculated(xml) if parts else ()
        ),
    }
    return Sheet(sheet.name, hidden, cells, remarks, xlsx.hidden_rows(xml), xlsx.hidden_columns(xml))


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return NotText(str(value).upper())
    if isinstance(value, int | float):
        return Stored(str(value).removesuffix(".0"))
    return NotText(value)
