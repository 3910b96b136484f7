"""Open a file as grids of cells: one for each separator that it might have, or for each sheet."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, compress, islice, product
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile
from zlib import error as UnpackError

import charset_normalizer
import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayesnoise._util.warnings import warn

from .cells import NO_VALUE, ReadOptions, is_number, mention_lines, tidy

Row = tuple[int, list]  # the line that a row starts on, and its cells
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE = 5_000_000, 20  # calamine takes 32 bytes for every cell, filled or not
_END = ["\0"]  # a line of our own after the last, which only a quote that is still open takes in
_PADDED = rb"0(?<![-.:/\w]0)\d+(?![-.:/\w])"  # a code such as 00060, whose zeros pandas would drop
_HIDDEN_ROW = rb'row(?=[^>]*\shidden="[1t])[^>]*\sr="(\d+)"'
_HIDDEN_COLUMNS = rb'col(?=[^>]*\shidden="[1t])(?=[^>]*\smin="(\d+)")[^>]*\smax="(\d+)"'
_FORMULA = rb'r="([A-Z]+)(\d+)"(?![^>]*\st="str")[^>]*>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[\w:]+>)\s*'
_NO_RESULT = rb"(?:<[\w:]+\s*/>|<[\w:]+>%s</[\w:]+>)?\s*</"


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
        keep, sep = np.bincount(lines, minlength=self.data.count(b"\n", 0, -1) + 2) > 0, self.separator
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
    given = re.sub("[-_]sig$", "", (options.encoding or "").lower())
    allowed = [given] if given else ["utf_8", "utf_16", "utf_32", "cp1252"]
    # Tables are not prose: scoring one character leaves the choice to the byte-order mark and to validity.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ValueError(f"not text in {' or '.join(allowed)}; save it as UTF-8 CSV, or give its --encoding.")
    if match.encoding == "cp1252" and not given:
        warn(["The file is read as Western Windows text (cp1252); if letters look wrong, give --encoding."])
    text = str(match).removeprefix("\ufeff").replace("\0", "")
    declared = text[4:5].strip('\r\n "') if text[:4].lower() == "sep=" else ""
    data = text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return [Delimited(data, separator) for separator in declared or ",;\t|"]


class Sheet:
    """The values come from calamine. What it does not tell is searched for in the sheet's XML."""

    def __init__(self, sheet: CalamineSheet, hidden: bool, xml: bytes, parts: dict[str, bytes]) -> None:
        self.name, self.hidden, self.xml = sheet.name, hidden, xml
        self.values: list[list] = sheet.to_python(skip_empty_area=False)
        # A program that can't calculate asks the spreadsheet to, and stores no result or else 0.
        stand_in = b"0?" if re.search(rb'fullCalcOnLoad="[1t]', parts.get("workbook.xml", b"")) else b""
        self.formulas = _places(_FORMULA + _NO_RESULT % stand_in, xml) if b"f>" in xml else []
        codes = {each["numFmtId"]: each["formatCode"] for each in _tags(parts, "styles.xml", "numFmt")}
        for style, each in enumerate(_tags(parts, "styles.xml", "cellXfs/{*}xf")):
            if re.fullmatch("00+", zeros := codes.get(each.get("numFmtId", ""), "")):
                for line, i in _places(rb'r="([A-Z]+)(\d+)"[^>]*\ss="%d"[^>]*>\s*<[\w:]*v>\d+<' % style, xml):
                    self.values[line - 1][i] = tidy(self.values[line - 1][i]).zfill(len(zeros))
        self.copies = []
        for (top, i), (bottom, _) in sheet.merged_cell_ranges or ():
            for line, row in enumerate(self.values[top + 1 : bottom + 1], top + 2):
                if i < len(row) and row.count("") < len(row):
                    row[i] = self.values[top][i]
                    self.copies += [(line, i)] if isinstance(row[i], float) else []

    def rows(self) -> Iterator[Row]:
        return enumerate(self.values, 1)

    def table(self, lines: np.ndarray, names: dict[int, str], *_: object) -> pd.DataFrame:
        """Return the rows on `lines`, the first being the header, and name what the user can't see."""
        hidden = lines[np.isin(lines, list(map(int, re.findall(_HIDDEN_ROW, self.xml))))]
        mention_lines(hidden, "is read although it is hidden; delete it to leave it out")
        unseen = [f"The sheet {self.name!r}"] if self.hidden else []
        for low, high in re.findall(_HIDDEN_COLUMNS, self.xml):
            unseen += [f"Column {name!r}" for i, name in names.items() if int(low) <= i + 1 <= int(high)]
        warn(f"{each} is read although it is hidden." for each in unseen)
        remarks = {
            "holds a formula with no stored result, read as missing or 0; recalculate it": self.formulas,
            "is merged with the cell above, so that its number counts again": self.copies,
        }
        for (what, places), (column, name) in product(remarks.items(), names.items()):
            used = sorted(line for line, i in places if i == column and line > lines[0])
            mention_lines(used, f"of column {name!r} {what}")
        table = pd.DataFrame([self.values[line - 1] for line in lines[1:]], dtype=object)[list(names)]
        return table.map(lambda cell: str(cell).upper() if isinstance(cell, bool) else cell)


def open_sheets(data: bytes, options: ReadOptions) -> list[Sheet]:
    try:
        archive = ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else ZipFile(io.BytesIO(), "w")
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES / 1e6:,.0f} MB; save the sheet as CSV.")
        parts = {_file(path): archive.read(path) for path in archive.namelist()}
        links = {each["Id"]: each["Target"] for each in _tags(parts, "workbook.xml.rels", "Relationship")}
        files = {each["name"]: _file(links[each["id"]]) for each in _tags(parts, "workbook.xml", "sheet")}
        book, sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)), []
        for each in book.sheets_metadata:
            if (options.sheet or each.name).casefold() == each.name.casefold():
                xml = parts.get(files.get(each.name, ""), b"")
                if re.search(rb'r="[A-Z](?:[A-Z]|\d{6})', xml):  # beyond Z99999
                    _check_size(each.name, xml)
                hidden = not options.sheet and each.visible != SheetVisibleEnum.Visible
                sheets.append(Sheet(book.get_sheet_by_name(each.name), hidden, xml, parts))
    except (CalamineError, BadZipFile, UnpackError, ParseError, LookupError, EOFError, RuntimeError) as error:
        raise ValueError(f"not a readable workbook ({error}); save it again as xlsx or CSV.") from None
    if not sheets:
        raise ValueError(f"no sheet is called {options.sheet!r}; give --sheet one of {book.sheet_names}.")
    return sheets


def _check_size(name: str, xml: bytes) -> None:
    filled = rb'"[^>]*+(?<!/)>(?!</)'
    letters = re.findall(rb'r="([A-Z]+)\d+' + filled, xml)
    height = max(map(int, re.findall(rb'r="[A-Z]+(\d+)' + filled, xml)), default=0)
    width = max(map(_position, set(letters)), default=0) + 1
    if height * width > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * len(letters)):
        raise ValueError(
            f"the sheet {name!r} has {len(letters):,} values but reaches to row {height} and column {width}, "
            f"past the limit of {MAX_SPARSE_CELLS:,} cells; delete the stray cells, or name another --sheet."
        )


def _tags(parts: dict[str, bytes], file: str, tag: str) -> list[dict[str, str]]:
    elements = fromstring(parts.get(file, b"<none/>")).iterfind(".//{*}" + tag)
    return [{key.rpartition("}")[2]: value for key, value in each.items()} for each in elements]


def _file(path: str) -> str:
    return re.sub(r"^/?(xl/)?(_rels/)?", "", path.lower().replace("\\", "/"))


def _places(pattern: bytes, xml: bytes) -> list[tuple[int, int]]:
    return [(int(line), _position(letters)) for letters, line in re.findall(pattern, xml)]


def _position(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters))) - 1
