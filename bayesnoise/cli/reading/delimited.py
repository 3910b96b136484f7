"""Open a text file as grids of cells: one for each separator that it might have."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, compress, islice

import charset_normalizer
import numpy as np
import pandas as pd

from bayesnoise._util.warnings import warn

from .cells import NO_VALUE, ReadOptions, Row, is_number, mention_lines

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # those that spreadsheets save text in
_END = ["\0"]  # a line of our own after the last, which only a quote that is still open takes in
_PADDED = rb"0(?<![-.:/\w]0)\d+(?![-.:/\w])"  # a code such as 00060, whose zeros pandas would drop


class Delimited:
    def __init__(self, data: bytes, separator: str) -> None:
        self.data, self.separator = data, separator  # UTF-8, with Unix line ends
        self.long_rows: dict[int, list[str]] = {}  # those of several lines that `rows` has met

    def rows(self) -> Iterator[Row]:
        lines = chain(io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline="\n"), _END)
        reader, line = csv.reader(lines, delimiter=self.separator, skipinitialspace=True), 1
        with suppress(csv.Error):
            for cells in reader:
                if (end := reader.line_num) > line:
                    if cells[-1].endswith(_END[0]):
                        break
                    self.long_rows[line] = cells
                elif cells == _END:
                    return
                yield line, cells
                line = end + 1
        raise ValueError(f'line {line} opens a quote (") that never closes, or has a huge cell; correct it.')

    def table(self, lines: np.ndarray, names: dict[int, str], samples: dict, mark: str) -> pd.DataFrame:
        """Read the rows that start on `lines`, the header first; as floats where `samples` are plain."""
        keep = np.bincount(lines, minlength=self.data.count(b"\n", 0, -1) + 2) > 0
        sep = self.separator
        for line, cells in self.long_rows.items():
            keep[line : line + 1 + "".join(cells).count("\n")] = keep[line]
        swallowing = [line for line, cells in self.long_rows.items() if self._holds_rows(cells)]
        mention_lines(swallowing, 'runs on over lines that look like rows; check its quotes (")')
        text = self.data if keep[1:].all() else b"".join(compress(io.BytesIO(self.data), keep[1:].tobytes()))
        top = next(islice(io.BytesIO(text), 1, None)).decode()
        first = re.sub(r'"[^"]*"', lambda cell: '"' * cell[0][1:-1].isdigit(), top).split(sep)
        if any(map(is_number, first)):  # Quotes around only some of the numbers are how R writes a factor.
            quoted = [names[i] for i, cell in enumerate(first) if i in samples and cell.strip() == '"']
            warn(f"Column {name!r} is stored as text; if it holds labels, write factor()." for name in quoted)

        def parse(floats: Collection[int]) -> pd.DataFrame:
            return pd.read_csv(
                io.BytesIO(text), sep=sep, skipinitialspace=True, skip_blank_lines=False, index_col=False,
                usecols=list(names), dtype={i: float if i in floats else object for i in names},
                na_values=dict.fromkeys(floats, NO_VALUE), keep_default_na=False, decimal=mark or ".",
            ).set_axis(sorted(names), axis=1)  # fmt: skip

        number = re.compile(rf"(?!0\d)[-+]?[\d{mark}]+(?:[eE][-+]?\d+)?")
        plain = [i for i, cells in samples.items() if cells[1:] and all(map(number.fullmatch, cells[1:]))]
        codes = [i for i in plain if all(cell.isdigit() and len(cell) > 1 for cell in samples[i][1:])]
        if mark not in ("", sep):
            with suppress(ValueError):  # Some cell is not a plain number; its text will show why.
                return parse(set(plain) - set(codes) if codes and re.search(_PADDED, text) else plain)
        return parse([])

    def _holds_rows(self, cells: list[str]) -> bool:
        """Whether a cell holds a row's worth of separators and a number, as between two stray quotes."""
        parts = re.split(f"[\n{self.separator}]", "".join(cell for cell in cells if "\n" in cell))
        return len(parts) > len(cells) > 1 and any(map(is_number, parts))


def open_text(data: bytes, options: ReadOptions) -> list[Delimited]:
    """Return the file under the separator that its first line declares, or else under each usual one."""
    text = _decode(data, options.encoding)
    if "\0" in text[:4]:
        raise ValueError(
            "line 1 is not plain text; save it as UTF-8 CSV, or give its --encoding (utf-16-le?)."
        )
    declared = text[4:5].strip('\r\n "') if text[:4].lower() == "sep=" else ""
    data = text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.replace(b"\0", b"")  # the padding of fixed-width exports
    return [Delimited(data, separator) for separator in declared or ",;\t|"]


def _decode(data: bytes, given: str | None) -> str:
    allowed = [given.lower().removesuffix("-sig")] if given else _ENCODINGS
    # The library scores text as prose, which tables are not; these settings turn that score off.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ValueError(f"not text in {' or '.join(allowed)}; save it as UTF-8 CSV, or give its --encoding.")
    if match.encoding == "cp1252" and not given:
        warn(["The file is read as Western Windows text (cp1252); if letters look wrong, give --encoding."])
    return str(match)
