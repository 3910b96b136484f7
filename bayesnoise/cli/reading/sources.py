"""Open a file as grids of cells: one for each possible separator, or for each sheet of a workbook."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from .values import NO_NUMBER, as_text, warn

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Delimited:
    """UTF-8 text with Unix line ends, under one separator."""

    data: bytes
    separator: str

    def rows(self) -> Iterator[Row]:
        text = io.TextIOWrapper(io.BytesIO(self.data), "utf-8")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise ValueError(f'line {line} starts a huge cell; close its quote (") or shorten it.') from None

    def cells(
        self, starts: np.ndarray, keep: np.ndarray, used: list[int], plain: Collection[int], decimal: str
    ) -> pd.DataFrame:
        """Read the kept rows, the first being the header: `plain` columns as floats if all can be."""
        spans = np.diff(starts, prepend=1, append=self.data.count(b"\n") + 2)
        kept = io.BytesIO()
        kept.writelines(compress(io.BytesIO(self.data), np.repeat(np.r_[False, keep], spans).tobytes()))

        def parse(floats: Collection[int]) -> pd.DataFrame:
            kept.seek(0)
            return pd.read_csv(
                kept,
                sep=self.separator,
                usecols=used,
                index_col=False,
                dtype={i: float if i in floats else object for i in used},
                na_values=dict.fromkeys(floats, NO_NUMBER),
                keep_default_na=False,
                decimal=decimal,
                skipinitialspace=True,
                skip_blank_lines=False,
            ).set_axis(used, axis=1)

        with suppress(ValueError):  # Some cell is not a plain number; its text will show why.
            return parse(plain)
        try:
            return parse(())
        except pd.errors.ParserError:
            raise ValueError(f'line {starts[-1]} opens a quote (") that never closes; close it.') from None


@dataclass(frozen=True)
class Sheet:
    """A worksheet, whose stored numbers stay numbers."""

    name: str
    values: list[list]

    def rows(self) -> Iterator[Row]:
        return ((line, list(map(as_text, cells))) for line, cells in enumerate(self.values, 1))

    def cells(self, keep: np.ndarray, used: list[int]) -> pd.DataFrame:
        """Return the kept rows, the first being the header."""
        return pd.DataFrame(list(compress(self.values[-len(keep) :], keep))[1:], dtype=object)[used]


def open_grids(path: Path, encoding: str | None, sheet: str | None) -> list[Delimited] | list[Sheet]:
    """Return every way in which the file might hold the table."""
    data = path.read_bytes()
    if data.startswith(WORKBOOK_SIGNATURES):
        return _sheets(data, sheet)
    text = _decode(data, encoding).removeprefix("\ufeff")
    data = text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b"")
    declared = data[4:5].decode() if data[:4].lower() == b"sep=" and data[4:5].isascii() else ""
    return [Delimited(data, separator) for separator in declared.strip('\n "') or ",;\t|"]


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} does not fit ({error}); name another.") from None
    # Tables are not prose. Scoring one character leaves the choice to the byte-order mark and to
    # validity; scoring more takes some valid UTF-8 for cp1252.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ValueError("not text in a usual encoding; save it as UTF-8 CSV or xlsx, or give --encoding.")
    if match.encoding == "cp1252":
        warn("The file is read as Western Windows text (cp1252); if letters look wrong, give --encoding.")
    return str(match)


def _sheets(data: bytes, wanted: str | None) -> list[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if wanted is None or name.casefold() == wanted.casefold()]
        if not names:
            raise ValueError(f"no sheet is called {wanted!r}; give --sheet one of {book.sheet_names}.")
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise ValueError(f"not a readable workbook ({error}); save it again as xlsx or CSV.") from None
    return [
        Sheet(name, [[str(v).upper() if isinstance(v, bool) else v for v in row] for row in rows])
        for name, rows in sheets.items()
    ]
