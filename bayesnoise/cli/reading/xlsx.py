"""What calamine does not tell of an xlsx file: a sheet's size before it is loaded, and how its cells look."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

MAX_UNPACKED_BYTES = 1_000_000_000
# calamine allocates 32 bytes for each cell of a sheet's rectangle, filled or not, and aborts if it can't.
MAX_SPARSE_CELLS = 5_000_000
MAX_CELLS_PER_VALUE = 20

Place = tuple[int, int]  # a cell's line, from 1, and column, from 0

_TAG = r"<(?:\w+:)?"
_CELL = rf'{_TAG}c(?=[^>]*\sr="([A-Z]+)(\d+)")'


class Parts:
    """The XML of a workbook's sheets, which is only searched. Their values come from calamine."""

    def __init__(self, archive: ZipFile) -> None:
        size = sum(part.file_size for part in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"the workbook unpacks to {size / 1e6:,.0f} MB, and the limit is "
                f"{MAX_UNPACKED_BYTES / 1e6:,.0f} MB; save the sheet as CSV."
            )
        self._archive = archive
        self._paths = {path.lower().replace("\\", "/"): path for path in archive.namelist()}
        links = self._elements("_rels/workbook.xml.rels", "Relationship")
        targets = {link["Id"]: link["Target"] for link in links}
        self._sheets = {each["name"]: targets[each["id"]] for each in self._elements("workbook.xml", "sheet")}
        codes = {each["numFmtId"]: each["formatCode"] for each in self._elements("styles.xml", "numFmt")}
        formats = [
            codes.get(each.get("numFmtId", ""), "") for each in self._elements("styles.xml", "cellXfs/{*}xf")
        ]
        self._widths = {style: len(code) for style, code in enumerate(formats) if re.fullmatch("00+", code)}
        # A program that can't calculate asks the spreadsheet to, and stores no result or else 0.
        settings = self._elements("workbook.xml", "calcPr")
        self._no_result = (
            "0?" if any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings) else ""
        )

    def sheet(self, name: str) -> bytes:
        return self._read(self._sheets.get(name, ""))

    def uncalculated(self, xml: bytes) -> Iterator[Place]:
        """Yield the cells that hold a formula but not its result."""
        formula = rf"{_TAG}f\b[^>]*(?:/>|>[^<]*</[\w:]+>)"
        value = rf"\s*(?:{_TAG}v\s*/>|{_TAG}v>{self._no_result}</[\w:]+>)?\s*</"
        return map(_place, _find(rf'{_CELL}(?![^>]*\st="str")[^>]*>\s*{formula}{value}', xml))

    def padded(self, xml: bytes) -> Iterator[tuple[Place, int]]:
        """Yield the cells whose format, such as 00000, shows leading zeros, and its width."""
        for style, width in self._widths.items():
            yield from ((_place(cell), width) for cell in _find(rf'{_CELL}[^>]*\ss="{style}"', xml))

    def _read(self, path: str) -> bytes:
        found = self._paths.get("xl/" + path.lower().removeprefix("/").removeprefix("xl/"))
        return self._archive.read(found) if found else b""

    def _elements(self, path: str, tag: str) -> list[dict[str, str]]:
        """Return the attributes of each such element, without their namespaces."""
        elements = fromstring(self._read(path) or b"<none/>").iterfind(".//{*}" + tag)
        return [{key.rpartition("}")[2]: value for key, value in each.items()} for each in elements]


def too_sparse(xml: bytes) -> str | None:
    """Say why a sheet would take far more memory than its values do, if it would."""
    count, letters, last = 0, set(), None
    for last in _find(rf"{_CELL}[^>]*(?<!/)>(?!</)", xml):
        count += 1
        letters.add(last[1])
    if last is None:
        return None
    line, column = int(last[2]), max(letters, key=_column)
    if line * (_column(column) + 1) <= max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * count):
        return None
    return (
        f"has {count:,} values but reaches to row {line} and column {column.decode()}, and the limit for "
        f"so empty a sheet is {MAX_SPARSE_CELLS:,} cells; delete the stray cells"
    )


def hidden_rows(xml: bytes) -> list[int]:
    return [int(row[1]) for row in _find(rf'{_TAG}row(?=[^>]*\shidden="[1t])[^>]*\sr="(\d+)"', xml)]


def hidden_columns(xml: bytes) -> list[range]:
    pattern = rf'{_TAG}col(?=[^>]*\shidden="[1t])(?=[^>]*\smin="(\d+)")[^>]*\smax="(\d+)"'
    return [range(int(each[1]) - 1, int(each[2])) for each in _find(pattern, xml)]


def _find(pattern: str, xml: bytes) -> Iterator[re.Match[bytes]]:
    return re.finditer(pattern.encode(), xml)


def _place(cell: re.Match[bytes]) -> Place:
    return int(cell[2]), _column(cell[1])


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters))) - 1
