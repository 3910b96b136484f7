"""CSV files in which users' text stays text when a spreadsheet opens them."""

import os
import re
from typing import Any, TextIO

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(
    frame: pd.DataFrame, path_or_file: str | os.PathLike[str] | TextIO, *, index: bool = True
) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_as_text))
    safe.columns = _labels_as_text(frame.columns)
    if index:
        safe.index = _labels_as_text(frame.index)
    safe.to_csv(path_or_file, index=index, lineterminator="\n")


def _as_text(value: Any) -> Any:
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _labels_as_text(labels: pd.Index) -> pd.Index:
    levels = [labels.get_level_values(i) for i in range(labels.nlevels)]
    levels = [each.astype(object).map(_as_text) if each.dtype.kind in "OU" else each for each in levels]
    levels = [each.rename(_as_text(each.name)) for each in levels]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
