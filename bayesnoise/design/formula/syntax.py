"""What a parsed formula consists of. Nothing here depends on data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

NAME = r"[^\W\d][\w.]*"
QUOTED = r"`(?:[^`\\]|\\.)+`"
INTERCEPT = "intercept"


def quote(column: str) -> str:
    """Spell a column's name as a formula needs it."""
    if re.fullmatch(NAME, column) and column != INTERCEPT:
        return column
    return "`" + column.replace("\\", "\\\\").replace("`", "\\`") + "`"


@dataclass(frozen=True)
class Input:
    """A column, as it is or inside log() or factor()."""

    column: str
    wrapper: Literal["", "log", "factor"] = ""
    lo: float | None = None  # below this a log runs straight, and so takes any number

    @property
    def label(self) -> str:
        return f"{self.wrapper}({quote(self.column)})" if self.wrapper else quote(self.column)

    @property
    def text(self) -> str:
        return self.label if self.lo is None else f"{self.label[:-1]}, lo={self.lo!r})"


@dataclass(frozen=True)
class TermSpec:
    """One term of a formula. A "product" of one input is that input's plain effect."""

    kind: str  # "product", or the name of a function
    inputs: tuple[Input, ...]
    by: Input | None = None
    k: int | None = None
    period: float | None = None
    lo: float | None = None
    hi: float | None = None

    @property
    def label(self) -> str:
        """The term's name in priors and summaries: sizes and ranges are left out."""
        return self._spelled(lambda each: each.label)

    @property
    def text(self) -> str:
        """The term as a formula spells it."""
        sizes = {"degree" if self.kind == "poly" else "k": self.k, "lo": self.lo, "hi": self.hi}
        options = "".join(f", {name}={value!r}" for name, value in sizes.items() if value is not None)
        text = self._spelled(lambda each: each.text)
        return f"{text[:-1]}{options})" if options else text

    def _spelled(self, spell: Callable[[Input], str]) -> str:
        names = [spell(each) for each in self.inputs]
        if self.kind == "product":
            return ":".join(names)
        if self.by:
            names.append(f"by={spell(self.by)}")
        if self.period:
            names.append(f"period={self.period:g}")
        return f"{self.kind}({', '.join(names)})"

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for two spellings of one term, such as a:b and b:a."""
        return self.kind, frozenset(self.inputs), self.by, self.period

    @property
    def all_inputs(self) -> tuple[Input, ...]:
        return (*self.inputs, self.by) if self.by else self.inputs

    @property
    def is_curve(self) -> bool:
        return self.kind == "s" and len(self.inputs) == 1

    @property
    def has_line(self) -> bool:
        """Whether it is a curve whose first column is a straight line."""
        return self.kind == "poly" or (self.is_curve and not self.period)

    @property
    def block_labels(self) -> tuple[str, ...]:
        """The labels of the term's blocks. A curve's line is a block of its own; an offset takes no prior."""
        if self.kind == "offset":
            return ()
        if self.is_curve and not self.period:
            return f"{self.label}.line", self.label
        return (self.label,)


def with_margins(terms: tuple[TermSpec, ...]) -> tuple[TermSpec, ...]:
    """Add the lower-order terms that surfaces and per-level curves imply, each once.

    s(a, b) is s(a) + s(b) + their interaction, and s(x, by=g) is g + s(x) + each level's departure from
    s(x). A margin that the formula spells out keeps its own options.
    """
    complete = {term.identity: term for term in terms}
    for term in terms:
        margins = []
        if term.kind == "s" and (term.by or len(term.inputs) > 1):
            k = term.k if term.is_curve else None
            margins += [TermSpec("s", (each,), k=k, period=term.period) for each in term.inputs]
        if term.by:
            margins.append(TermSpec("product", (term.by,)))
        for margin in margins:
            complete.setdefault(margin.identity, margin)
    return tuple(complete.values())
