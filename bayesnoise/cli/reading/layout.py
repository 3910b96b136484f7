"""Find the header by the wanted names, and tell the rows of data from the notes and totals among them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import chain, dropwhile, islice
from statistics import mode
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.warnings import warn

from .cells import MISSING, NO_SEPARATOR, ReadOptions, Row, Style, fold, is_number, mention_lines, spell, tidy
from .delimited import Delimited
from .values import date_orders, decimal_marks

if TYPE_CHECKING:
    from .workbooks import Sheet

_TOTALS = {"total", "totals", "grand total", "subtotal", "sub-total", "totale", "totaal", "summe", "gesamt"}
_TOTALS |= {"zwischensumme", "gesamtergebnis", "insgesamt", "total général", "итого", "合计", "合計"}
_SUMMARIES = {"sum", "mean", "average", "avg", "median", "std dev", "stdev", "standard deviation"}
_CASES = (str, str.title, str.capitalize, str.upper)
_WORDS = {case(word) + end for word in _TOTALS | _SUMMARIES for case in _CASES for end in ("", ":", " ")}
_SAMPLE, _TOP = 1000, 200  # the lines that show a file's style, and the rows that may be its header
_AS_DATA = "if that is data, give --as-typed"
_DOUBTFUL = "is read as data, but may be a total or summary; if so, delete it"


class Header(NamedTuple):
    grid: "Delimited | Sheet"
    line: int
    cells: list[str]
    below: list[Row]  # a sample of the filled rows

    def sample(self, column: int) -> list[str]:
        cells = (tidy(row[column]) for _, row in self.below if column < len(row))
        return [cell for cell in cells if cell.lower() not in MISSING]

    def style(self, options: ReadOptions) -> Style:
        # A stored number says nothing about how the text around it was typed.
        text = pd.Series([tidy(c) for _, row in self.below for c in row if isinstance(c, str)], dtype="str")
        marks = {"." if options.decimal == "point" else ","} if options.decimal else decimal_marks(text)
        separator = self.grid.separator if isinstance(self.grid, Delimited) else None
        mark = "" if len(marks) > 1 else min(marks, default="." if separator in (",", NO_SEPARATOR) else "")
        return Style(options, separator, marks, mark, date_orders(text))

    def typed(self, names: Collection[str], lines: pd.Index) -> pd.DataFrame:
        """Return the cells of these columns and lines as text, with nothing parsed or tidied."""
        if not names:
            return pd.DataFrame(index=lines)
        places, wanted = [self._locate(name) for name in names], set(lines)
        rows = (cells for line, cells in self.grid.rows() if line in wanted)
        text = [[spell(cells[i]) if i < len(cells) else "" for i in places] for cells in rows]
        return pd.DataFrame(text, lines, list(names), dtype=object)

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.cells)

    def choose(self, wanted: Collection[str], others: bool) -> dict[int, str]:
        """Return the name in the result of each position to read."""
        names: dict[int, str] = {}
        for name in wanted:
            if (first := names.setdefault(self._locate(name), name)) != name:
                raise ValueError(f"{first!r} and {name!r} are the same column; spell it one way.")
        for i, name in [(i, tidy(cell)) for i, cell in enumerate(self.cells) if others and i not in names]:
            if name in names.values():
                raise ValueError(f"two columns are called {name!r}; rename one.")
            if name:
                names[i] = name
            elif self.sample(i):
                warn([f"Column {i + 1} is left out because it has no name."])
        return names

    def _locate(self, name: str) -> int:
        for form in (str, tidy, fold):
            found = [i + 1 for i, cell in enumerate(self.cells) if form(cell) == form(name)]
            if len(found) > 1:
                raise ValueError(f"columns {found[0]} and {found[1]} both match {name!r}; rename one.")
            if found:
                return found[0] - 1
        known = {fold(cell): repr(tidy(cell)[:60]) for cell in self.cells if tidy(cell)}
        hint = "".join(f" Did you mean {known[key]}?" for key in get_close_matches(fold(name), known, 1, 0.5))
        listed = ", ".join(islice(known.values(), 40)) + (", …" if len(known) > 40 else "")
        raise ValueError(f"no column is called {name!r}; line {self.line} has {listed}.{hint}")


def _extent(cells: list) -> int:
    """Count the cells up to the last filled one."""
    return next((i for i in range(len(cells), 0, -1) if tidy(cells[i - 1])), 0)


def find_header(grids: Sequence["Delimited | Sheet"], names: Collection[str]) -> Header:
    """Return the first row that holds the most `names`, can be seen and, after that, best spans its table."""
    keys, candidates = set(map(fold, names)), []
    fault = ValueError("the file is empty; it needs a row of column names, then rows of data.")
    for grid in grids:
        rows: list[Row] = []
        try:
            rows.extend(row for row in islice(grid.rows(), _SAMPLE) if _extent(row[1]))
        except ValueError as error:  # Under the wrong separator, sound quotes can look broken.
            fault = error
        usual = mode([_extent(cells) for _, cells in reversed(rows)] or [0])
        seen = isinstance(grid, Delimited) or not grid.hidden
        scores = [(len(keys & set(map(fold, c))), seen, min(_extent(c), usual)) for _, c in rows[:_TOP]]
        if scores:
            candidates.append((max(scores), grid, rows, scores.index(max(scores))))
    if not candidates:
        raise fault
    score, grid, rows, at = max(candidates, key=lambda candidate: candidate[0])
    rivals = [each for its, each, *_ in candidates if its[:2] == (len(keys), score[1])]
    sheets = [each.name for each in rivals if not isinstance(each, Delimited)]
    if len(sheets) > 1:
        raise ValueError(f"the sheets {sheets} all have these columns; choose one with --sheet.")
    line, cells = rows[at]
    if isinstance(grid, Delimited) and len(cells) == 1 and grid.separator != NO_SEPARATOR:
        return find_header([Delimited(grid.data, NO_SEPARATOR)], names)  # "1,5" is then one cell
    above = [n for n, row in rows[:at] if _extent(row) >= _extent(cells) and any(map(is_number, row))]
    mention_lines(above, "skipped, being above the column names")
    return Header(grid, line, cells, rows[at + 1 :])


def read_rows(
    header: Header, names: dict[int, str], samples: dict[int, list[str]], style: Style, levels: set[str]
) -> tuple[pd.DataFrame, list[int]]:
    """Return the cells of the rows of data, by line and position, and the lines of the other rows."""
    lines, odd, labels = _scan(header, levels, as_typed := style.options.as_typed)
    if len(header.cells) == 1:  # A lone column writes a missing value as a blank line.
        odd["blank"] = list(lines[lines > np.setdiff1d(lines, odd["blank"]).max()])
    # A word alone is no evidence, as "total" is also a kind of surgery; but one among numbers or dates is.
    measures = [i for i in set(labels["column"]) if _mostly_digits(header.sample(i)) and not as_typed]
    totals = list(labels.index[~labels["word"].duplicated(keep=False) & labels["column"].isin(measures)])
    lines = lines[~np.isin(lines, list(chain(totals, *odd.values())))]
    if len(lines) < 2:
        raise ValueError(f"there are no rows of data below the column names on line {header.line}.")
    table = header.grid.table(lines, names, samples, style.mark).set_axis(pd.Index(lines[1:], name="line"))
    if len(words := labels["word"].drop(totals)):
        numbers = table[[i for i, sample in samples.items() if _mostly_digits(sample)]]
        sure, doubtful = _judge_totals(numbers, words, style.mark or ".")
        totals += [] if as_typed else list(words.index[sure])
        mention_lines(words.index[sure | doubtful].difference(totals), _DOUBTFUL)
    odd["a total or summary"] = sorted(totals)
    for what in sorted(odd.keys() - {"blank"}):
        mention_lines(odd[what], f"skipped as {what}; {_AS_DATA}")
    return table[~table.index.isin(totals)], sorted(chain(*odd.values()))


def _scan(header: Header, levels: set[str], as_typed: bool) -> tuple[np.ndarray, dict, pd.DataFrame]:
    """Return the rows' lines from the header down, those to skip by kind, and the labels of likely totals."""
    size, width, units = len(header.cells), _extent(header.cells), _units(header)
    usual = max(width, mode([len(cells) for _, cells in header.below] or [0]))
    known = levels | {tidy(cells[0]) for _, cells in header.below if _extent(cells) > 1}
    # Only a row that holds one of these cells, or is oddly shaped, is worth a closer look.
    telling = _WORDS | {header.cells[width - 1]}
    regular = min(usual, size)
    last = width - 1
    odd: dict[str, list[int]] = defaultdict(list, blank=[])
    lines, ragged, labels = [header.line], [], {}
    for line, cells in dropwhile(lambda row: row[0] <= header.line, header.grid.rows()):
        lines.append(line)
        full = len(cells) == regular and cells[last] != "" and telling.isdisjoint(cells) and line != units
        if full and (first := f"{cells[0]}") and first[0] not in "#` \t\xa0" and "total" not in first.lower():
            continue
        text = list(map(str.strip, map(str, cells)))
        if not any(text):
            odd["blank"].append(line)
        elif not as_typed and width > 1 and cells == header.cells:
            odd["a repeated header"].append(line)
        elif not as_typed and _is_note(text, width, usual, line - 1 in odd["blank"][-1:], known):
            odd["a note"].append(line)
        elif any(text[size:]):
            advice = "name every column, and put quotes around a value that holds the separator"
            raise ValueError(f"line {line} has {len(cells)} cells but the header has {size}; {advice}.")
        elif (label := _label(text)) and text[label[1]] not in levels:
            labels[line] = label
        elif not as_typed and line == units:
            odd["units"].append(line)
        elif len(cells) not in (width, usual, size):
            ragged.append(line)
    mention_lines(ragged, f"does not have {size} cells; check that none has shifted")
    return np.fromiter(lines, int), odd, pd.DataFrame(labels.values(), labels, ["word", "column"])


def _is_note(text: list[str], width: int, usual: int, apart: bool, known: set[str]) -> bool:
    """Whether a row is a comment, a remark beside the table, or words that stand alone and are no label."""
    (first, *rest), short = filter(None, text), len(text) < width
    comment = first.startswith(("# ", "```")) or (first[0] == "#" and short)
    prose = width > 1 and first[0].isalpha() and (short or apart or ": " in first)
    alone = (comment or prose) and not rest and first not in known
    return alone or not any(text[:width]) or (comment and len(text) != usual)


def _units(header: Header) -> int | None:
    """Return the first row's line if it has no number, and words or dashes above columns of numbers."""
    if len(header.below) < 2 or any(map(is_number, header.below[0][1])):
        return None
    line, cells = header.below[0][0], list(map(tidy, header.below[0][1]))
    words = [i for i, c in enumerate(cells) if c.lower() not in MISSING and not re.match(r"\W*\d(?!/)", c)]
    units = [cells[i] for i in words if (rest := header.sample(i)[1:6]) and all(map(is_number, rest))]
    dashes = len(cells) > 1 and set(cells) <= {"", "-", "–", "—"}
    return line if len(units) > 1 or dashes or any(unit[0] in "([" for unit in units) else None


def _label(text: list[str]) -> tuple[str, int] | None:
    """Return the word that makes a row a possible total, and its column."""
    for i, word in enumerate([cell.strip(" :").lower() for cell in text]):
        if word in _TOTALS or ((word in _SUMMARIES or "total" in word.split()) and not any(text[:i])):
            return word, i
    return None


def _mostly_digits(sample: list[str]) -> bool:
    return sum(bool(re.match(r"\W*\d", cell)) for cell in sample) > len(sample) / 2


def _judge_totals(cells: pd.DataFrame, words: pd.Series, mark: str) -> tuple[pd.Series, pd.Series]:
    """Flag the labelled rows that their numbers show to be totals, and those that may be."""
    digits = cells.replace([f"[^-+0-9eE{mark}]", ","], ["", "."], regex=True)
    numbers = digits.apply(pd.to_numeric, errors="coerce").astype(float)
    own, data = numbers.loc[words.index], numbers.drop(words.index)
    count = words.map(words.value_counts())
    bottom = words.index > data.index.max()

    def shows(exact: pd.DataFrame | pd.Series, share: float = 0.5) -> pd.Series:  # perhaps rounded
        return ((own - exact).abs() < 0.01 * own.abs()).sum(axis=1) > share * own.abs().gt(0).sum(axis=1)

    section = data.groupby(words.index.to_series().reindex(data.index, method="bfill"))
    subtotal = shows(section.sum().reindex(words.index))  # of the rows since the last label
    sums = shows(data.sum()) | (subtotal & (section.size().reindex(words.index) > 1))
    sure = (sums.groupby(words).transform("mean") > 0.5) & (bottom | ~words.isin(_SUMMARIES))
    # A true total at the end also counts the rows that are merely called so.
    sure |= (words.index == cells.index[-1]) & shows(numbers[:-1].sum()) & (len(cells) > 4)
    # One total vouches for the subtotal of a single row, and for the summaries below it.
    sure |= (count == 1) & ((subtotal & sure.any()) | (sure & bottom).cummax())
    last, empty = bottom & (count == 1), own.isna().all(axis=1) & (own.size > 0)
    sure |= last & (empty | shows(data.mean()) | (shows(data.sum(), 0) & (len(data) > 4)))
    averages = shows(section.mean().reindex(words.index)).groupby(words).transform("mean") > 0.5
    averages &= section.size().reindex(words.index) > 1
    return sure, last | averages | (words.isin(_TOTALS) & (count < len(cells) / 4))


def drop_unlabelled_total(table: pd.DataFrame, as_typed: bool) -> pd.DataFrame:
    """Drop a last row that adds up the rows above too well for chance, and name one that may."""
    above, last = (numbers := table.select_dtypes(float))[:-1], numbers.iloc[-1]
    summed = np.isclose(above.sum(), last, rtol=1e-9, atol=0) & (last != 0)
    sizes = above.loc[:, summed].abs()
    terms = sizes.gt(0).sum()[(last[summed].abs() > sizes.max()) | (last[summed] % 1 != 0)]
    if terms[terms > 2].sum() < 5:
        return table
    sure = not as_typed and (table.iloc[-1].isna().any() or summed.sum() > last.count() / 2)
    mention_lines(table.index[-1:], f"skipped as the total of the rest; {_AS_DATA}" if sure else _DOUBTFUL)
    return table[:-1] if sure else table
