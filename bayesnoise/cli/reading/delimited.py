"""A text file as rows of cells, under each separator that it might have."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import charset_normalizer

from bayesnoise._util.warnings import warn

from .cells import Row
from .numbers import is_number

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
NO_SEPARATOR = "\x1f"
_END = "\0"  # a line of our own after the last, which only a quote that is still open takes in


@dataclass(frozen=True)
class Delimited:
    """UTF-8 text under one separator."""

    data: bytes
    separator: str

    def rows(self) -> Iterator[Row]:
        reader = csv.reader(chain(self._lines(), [_END]), delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if cells and cells[-1].endswith(_END):
                    break
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise ValueError(f'line {line} starts a huge cell; close its quote (") or shorten it.') from None
        if reader.line_num > line:
            raise ValueError(f'line {line} opens a quote (") that never closes; close it.')

    def swallows_rows(self, cells: list[str], width: int) -> bool:
        """Whether a row runs over lines that each look like a row, as it does between two stray quotes."""
        lines = [line.split(self.separator) for line in self.separator.join(cells).split("\n") if line]
        inside = [cell.replace("\n", self.separator) for cell in cells if "\n" in cell]
        numbers = any(map(is_number, self.separator.join(inside).split(self.separator)))
        return width > 1 and all(len(line) >= width for line in lines) and numbers

    def quoted_digits(self, line: int) -> list[int]:
        """Return the columns in which a line quotes digits but not other numbers, as R writes a factor."""
        text = next(islice(self._lines(), line - 1, None))
        cells = re.sub(r'"[^"]*"', lambda cell: '"' if cell[0][1:-1].isdigit() else "", text).split(
            self.separator
        )
        bare = any(re.match(r" *-?\d", cell) for cell in cells)
        return [i for i, cell in enumerate(cells) if bare and cell.strip() == '"']

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8")


def open_text(data: bytes, encoding: str | None) -> list[Delimited]:
    text = _decode(data, encoding).removeprefix("\ufeff").replace("\0", "")
    declared = text[4:5].strip('\r\n "') if text[:4].lower() == "sep=" else ""
    data = text.encode()
    return [Delimited(data, separator) for separator in declared or ",;\t|"]


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} does not fit ({error}); name another.") from None
    # Tables are not prose. Scoring one character leaves the choice to the byte-order mark and to
    # validity; scoring more takes some valid UTF-8 for cp1252.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ValueError("not text in a usual encoding; save it as UTF-8 CSV or xlsx, or give --encoding.")
    if match.encoding == "cp1252":
        warn(["The file is read as Western Windows text (cp1252); if letters look wrong, give --encoding."])
    return str(match)
