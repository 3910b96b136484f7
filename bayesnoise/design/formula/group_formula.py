"""The group terms of a formula, such as (1 + x | g), before they meet data."""

import re
from dataclasses import dataclass
from functools import lru_cache

from .parser import parse, summands
from .syntax import QUOTED, Input, TermSpec

Product = tuple[Input, ...]  # the empty one is the intercept

_BAR = rf"\(((?:{QUOTED}|[^|`])+)(\|\|?)((?:{QUOTED}|[^|`])+)\)"
_NO_INTERCEPT = r"^\s*(?:0|-\s*1)\s*\+|(?:\+\s*0|-\s*1)\s*$"
_FORM = "a group term is (1 | g), (1 + x | g) or (1 + x || g), in its own brackets and joined by +"


@dataclass(frozen=True)
class GroupSpec:
    """The effects that vary with the levels of `by`. Those of one term are correlated, but for ||."""

    by: tuple[str, ...]
    terms: tuple[tuple[Product, ...], ...]
    independent: frozenset[Product] = frozenset()  # those before a ||, each of which is a term by itself

    @property
    def label(self) -> str:
        return ":".join(Input(name).label for name in self.by)

    @property
    def products(self) -> list[Product]:
        return [product for term in self.terms for product in term]

    def name_of(self, product: Product) -> str:
        return f"({':'.join(each.label for each in product) or 1} | {self.label})"


@lru_cache(maxsize=256)
def parse_groups(terms: str) -> tuple[GroupSpec, ...]:
    """Parse the group terms on the right side of a formula into one `GroupSpec` for each grouping."""
    found: dict[frozenset[str], GroupSpec] = {}
    for text in (text for text, is_group in summands(terms) if is_group):
        effects, bar, grouping = _parts(text)
        products = _products(effects, text)
        for by in _groupings(grouping, text):
            spec = found.get(frozenset(by), GroupSpec(by, ()))
            added = [products] if bar == "|" else [(each,) for each in products]
            independent = spec.independent.union(products if bar == "||" else ())
            spec = GroupSpec(spec.by, tuple(dict.fromkeys([*spec.terms, *added])), independent)
            if len({frozenset(each) for each in spec.products}) < len(spec.products):
                raise _error(
                    text,
                    f"another term gives {spec.label} the same effect; write (0 + x | g) for a slope alone",
                )
            if any(each.column in by for product in products for each in product):
                raise _error(text, "a column can't vary within its own levels; take it from before the |")
            found[frozenset(by)] = spec
    return tuple(found.values())


def default_noise(terms: str) -> str:
    """Return the mean's terms with no offset, and with (1 | g) in place of (1 + x | g)."""
    if not (parse_groups(terms) or offsets_in(terms)):
        return terms
    kept = [(text, is_group) for text, is_group in summands(terms) if text not in offsets_in(terms)]
    texts = (f"(1 | {_parts(text)[2].strip()})" if is_group else text for text, is_group in kept)
    return " + ".join(dict.fromkeys(texts)) or "1"


def offsets_in(terms: str) -> list[str]:
    return [text for text, _ in summands(terms) if re.match(r"[(\s]*offset\s*\(", text)]


def _parts(text: str) -> tuple[str, ...]:
    if not (found := re.fullmatch(_BAR, text)):
        raise _error(text, _FORM)
    return found.groups()


def _products(effects: str, text: str) -> tuple[Product, ...]:
    rest, removed = re.subn(_NO_INTERCEPT, "", effects)
    terms = _terms(rest, text)
    if any(term.kind != "product" for term in terms):
        raise _error(
            text,
            "only columns, their logs and their products can vary by group; "
            "for a curve for each level, write s(x, by=factor(g))",
        )
    if removed and not terms:
        raise _error(text, "it has no effect; write (1 | g)")
    return (*([] if removed else [()]), *(term.inputs for term in terms))


def _groupings(grouping: str, text: str) -> list[tuple[str, ...]]:
    """Parse the text after a bar into groupings. The nested a/b gives two: a and a:b."""
    found: list[tuple[str, ...]] = []
    by: tuple[str, ...] = ()
    for nested in re.findall(rf"(?:{QUOTED}|[^/`])+", grouping):
        terms = _terms(nested, text)
        if len(terms) != 1 or terms[0].kind != "product" or any(i.wrapper == "log" for i in terms[0].inputs):
            raise _error(text, "after the | comes g, a:b or a/b; for crossed groups write (1 | a) + (1 | b)")
        by = tuple(dict.fromkeys([*by, *(each.column for each in terms[0].inputs)]))
        found.append(by)
    if not found:
        raise _error(text, _FORM)
    return found


def _terms(part: str, text: str) -> tuple[TermSpec, ...]:
    try:
        return parse(part.strip(), with_target=False)[1]
    except ValueError as error:
        raise _error(text, f"{_FORM}. {str(error).removesuffix('.')}") from None


def _error(text: str, problem: str) -> ValueError:
    return ValueError(f"In the term {text[:80]!r}: {problem}.")
