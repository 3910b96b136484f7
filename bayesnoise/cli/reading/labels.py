"""The levels of a factor, and which spellings are the same level."""

import unicodedata
from collections.abc import Collection

import pandas as pd

from .cells import NO_VALUE, mention, tidy

_CODE_LENGTH = 2  # in a code this short, such as the genotype Aa, the case may well be the meaning
_SLIP_SHARE = 0.05  # of the rows; a rarer spelling may be a slip even in a code


def read_labels(text: pd.Series, counts: pd.Series, known: Collection[str]) -> pd.Series:
    """Return the level of each distinct cell that is not missing. `counts` are their numbers of rows."""
    missing = text.isin(NO_VALUE) & ~text.isin(known)
    if not known and not missing.all() and text[~missing].str.fullmatch("[A-Z]{2}").all():
        mention(
            text, text == "NA", "is read as a code like the others; if it means missing, empty those cells"
        )
        missing &= text != "NA"
    mention(text, missing & (text != ""), "is read as missing; if it is a level, give --as-typed")
    text = text[~missing]
    levels = _nearest(text, known) if known else _commonest(text, counts[text.index])
    changed = levels.map(tidy) != text
    if not changed.any():
        return levels
    other = levels[changed.idxmax()]
    codes = (text[changed].str.len() <= _CODE_LENGTH).all() and not known
    if codes and counts[text.index[changed]].sum() > _SLIP_SHARE * counts.sum():
        mention(
            text,
            changed,
            f"is kept apart from {other!r}; spell them alike if they are one level, or else give --as-typed",
        )
        return text
    mention(
        text,
        changed,
        f"is read as {other!r}. Levels that differ only in case, spaces, Unicode form or a final full stop "
        "count as one; --as-typed keeps them apart",
    )
    return levels


def _commonest(text: pd.Series, counts: pd.Series) -> pd.Series:
    by_count = text[counts.sort_values(ascending=False, kind="stable").index]
    return by_count.groupby(by_count.map(_key), sort=False).transform("first")[text.index]


def _nearest(text: pd.Series, known: Collection[str]) -> pd.Series:
    """Return each cell as the one known level that it spells most closely. Any other level stays as it is."""
    levels = text.astype(object)
    for form in (_key, tidy, str):  # the closest last
        spellings = pd.Series(list(known), list(map(form, known)), dtype=object)
        levels.update(text.map(form).map(spellings[~spellings.index.duplicated(keep=False)]))
    return levels.astype("str")


def _key(level: str) -> str:
    return unicodedata.normalize("NFKC", tidy(level)).casefold().replace(" ", "").removesuffix(".")
