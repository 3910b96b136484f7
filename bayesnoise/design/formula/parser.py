"""Formula text to terms. The text is parsed with `ast` against a fixed table, and never evaluated."""

import ast
import itertools
import math
import re
from functools import lru_cache
from typing import Any

from bayesnoise.design import limits
from bayesnoise.design.terms.functions import FUNCTIONS

from .idioms import NO_INTERCEPT, advice_on
from .syntax import NAME, QUOTED, Input, TermSpec

_TOKEN = re.compile(rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|{QUOTED}|{NAME}")
_CALLS = ", ".join(each.example for each in FUNCTIONS.values())
_TERMS = f"Terms are x, factor(x), log(x), a:b, {_CALLS} and (1 | g), joined by +"
_INTERCEPT = "every model has an intercept, and terms can't be removed; leave out 0 and -"


@lru_cache(maxsize=256)
def parse(text: str, *, with_target: bool) -> tuple[str, tuple[TermSpec, ...]]:
    """Return the target's name ("" for a noise formula) and the terms. Group terms are left out."""
    if len(text) > limits.MAX_FORMULA_LENGTH:
        raise ValueError(
            f"The formula has {len(text):,} characters, and the limit is {limits.MAX_FORMULA_LENGTH:,}; "
            "pass many columns as one matrix with basis()."
        )
    return _Parser(text).parse(with_target)


def right_side(formula: str) -> str:
    """Return the text after a formula's tilde."""
    parse(formula, with_target=True)
    return re.sub(rf"^(?:{QUOTED}|[^~`])*~", "", formula).strip()


def logs_target(formula: str) -> bool:
    """Whether the left side is log(target)."""
    parse(formula, with_target=True)
    return bool(re.match(r"\s*`?log`?\s*\(", formula))


def summands(terms: str) -> list[tuple[str, bool]]:
    """Split terms at the plus signs outside all brackets, and say whether each part has a bar."""
    masked = re.sub(QUOTED, lambda name: "x" * len(name[0]), terms)
    depths = itertools.accumulate((c == "(") - (c == ")") for c in masked)
    cuts = [i for i, (c, depth) in enumerate(zip(masked, depths, strict=True)) if c == "+" and not depth]
    ends = itertools.pairwise([-1, *cuts, len(terms)])
    return [(terms[a + 1 : b].strip(), "|" in masked[a + 1 : b]) for a, b in ends]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.names: dict[str, str] = {}

    def error(self, problem: str) -> ValueError:
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        return ValueError(f"In the formula {shown!r}: {problem}.")

    def parse(self, with_target: bool) -> tuple[str, tuple[TermSpec, ...]]:
        code = " ".join(_TOKEN.sub(self.placeholder, self.text).split())
        left, tilde, right = (part.strip() for part in code.rpartition("~"))
        if with_target and "(" in left:
            logged = re.fullmatch(r"(v\d+) ?\( ?(v\d+) ?\)", left)
            if not logged or self.names[logged[1]] != "log":
                raise self.error(
                    "the left side must be one bare column or its log(); for a square root or another "
                    "power, use transform='power', which learns the exponent"
                )
            left = logged[2]
        if with_target and not (tilde and left in self.names):
            raise self.error(
                "write 'target ~ terms', with one bare column on the left (`odd name` in backticks)"
            )
        if not with_target and left:
            raise self.error("a noise formula has no left side; write only its terms, such as 's(x)' or '1'")
        right = "+".join("1" if is_group else text for text, is_group in summands(right))
        unique: dict[object, TermSpec] = {}
        for term in self.terms(self.tree(right), depth=0):
            if unique.setdefault(term.identity, term).k != term.k:
                raise self.error(f"{term.label} appears twice with different sizes; keep one")
        return self.names.get(left, ""), tuple(unique.values())

    def placeholder(self, token: re.Match[str]) -> str:
        """Swap a name for one that Python's grammar accepts, whatever it was."""
        if token["number"]:
            return token[0]
        name = re.sub(r"\\([\\`])", r"\1", token[0][1:-1]) if token[0].startswith("`") else token[0]
        key = f"v{len(self.names)}"
        self.names[key] = name
        return f" {key} "

    def tree(self, code: str) -> ast.expr:
        parts = summands(re.sub(QUOTED, "x", self.text).rpartition("~")[2])
        if advice := advice_on("+".join(text for text, is_group in parts if not is_group)):
            raise self.error(advice)
        if re.search(r"(?<![\d.])\.(?![\d.])", code):
            raise self.error("name the inputs, or let Model.auto(data, target=...) choose them")
        if stray := re.search(r"[^\w\s.,()=+\-*:]", code):
            raise self.error(f"{stray[0]!r} has no meaning here; put an odd column name in `backticks`")
        if max(itertools.accumulate((c == "(") - (c == ")") for c in code), default=0) > limits.MAX_NESTING:
            raise self.error(f"brackets are nested more than {limits.MAX_NESTING} deep; flatten them")
        self.check_count(len(re.findall(r"[+\-*:]", code)) + 1)
        try:
            return ast.parse(code.replace(":", "**"), mode="eval").body  # ** binds as tightly as R's colon
        except (SyntaxError, RecursionError):
            raise self.error(f"it can't be read. {_TERMS}; a name with spaces goes in `backticks`") from None

    def check_count(self, count: int) -> None:
        if count > limits.MAX_TERMS:
            raise self.error(f"the limit is {limits.MAX_TERMS:,} terms; pass many columns as one basis()")

    def terms(self, node: ast.expr, depth: int) -> list[TermSpec]:
        if depth > limits.MAX_NESTING:
            raise self.error(f"terms are nested more than {limits.MAX_NESTING} deep; flatten them")
        summands = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            summands.append(node.right)
            node = node.left
        found: list[TermSpec] = []
        for summand in reversed([*summands, node]):
            found += self.summand(summand, depth)
            self.check_count(len(found))
        return found

    def summand(self, node: ast.expr, depth: int) -> list[TermSpec]:
        match node:
            case ast.Constant(value=1):
                return []
            case ast.Constant(value=0) | ast.BinOp(op=ast.Sub()) | ast.UnaryOp(op=ast.USub()):
                raise self.error(
                    f"{_INTERCEPT} ({NO_INTERCEPT}), and put a name that holds a hyphen in `backticks`"
                )
            case ast.BinOp(op=ast.Add()):
                return self.terms(node, depth + 1)
            case ast.BinOp(op=ast.Pow() | ast.Mult() as op):
                left = self.terms(node.left, depth + 1)
                right = self.terms(node.right, depth + 1)
                self.check_count(len(left) * len(right))
                products = [self.product(a, b) for a in left for b in right]
                return products if isinstance(op, ast.Pow) else left + right + products
            case ast.Call(func=ast.Name(id=key)) if self.names.get(key) in FUNCTIONS:
                return [self.call(self.names[key], node)]
        return [TermSpec("product", (self.input(node),))]

    def product(self, a: TermSpec, b: TermSpec) -> TermSpec:
        if not a.kind == b.kind == "product":
            raise self.error(f"{a.label}:{b.label} is not supported; use s(x, by=g) or s(x1, x2)")
        inputs = tuple(dict.fromkeys(a.inputs + b.inputs))
        if len(inputs) > limits.MAX_ORDER:
            raise self.error(f"a product can have at most {limits.MAX_ORDER} inputs")
        return TermSpec("product", inputs)

    def input(self, node: ast.expr) -> Input:
        match node:
            case ast.Name(id=key) if key in self.names:
                return Input(self.names[key])
            case ast.Call(func=ast.Name(id=function), args=[ast.Name(id=key)], keywords=[]):
                wrapper: Any = self.names.get(function)
                if wrapper in ("log", "factor") and key in self.names:
                    return Input(self.names[key], wrapper)
            case ast.Call(func=ast.Name(id=function), args=[ast.Name(id=key)], keywords=[option]):
                if (self.names.get(function), self.names.get(option.arg or "")) == ("log", "lo"):
                    if (lo := self.number("lo", option.value)) <= 0:
                        raise self.error("lo of log() must be positive")
                    return Input(self.names[key], "log", lo)
        source = re.sub(r"v\d+", lambda key: self.names.get(key[0], key[0]), ast.unparse(node))
        raise self.error(f"{source[:60]} is not a known term. {_TERMS}")

    def call(self, function: str, node: ast.Call) -> TermSpec:
        arguments = list(node.args)
        given = {self.names.get(each.arg or "", ""): each.value for each in node.keywords}
        if len(given) < len(node.keywords):
            raise self.error(f"{function}() is given one option twice")
        if function in ("poly", "rbf") and len(arguments) == 2:
            given.setdefault(FUNCTIONS[function].options[0], arguments.pop())
        if unknown := given.keys() - FUNCTIONS[function].options:
            known = ", ".join(FUNCTIONS[function].options) or "none"
            raise self.error(f"{function}() has no option {min(unknown)!r}; its options are: {known}")
        inputs = tuple(self.input(each) for each in arguments)
        by = self.input(given.pop("by")) if "by" in given else None
        numbers = {name: self.number(name, value) for name, value in given.items()}
        size = numbers.pop("degree", numbers.pop("k", None))
        term = TermSpec(function, inputs, by, self.size(function, size), **numbers)
        self.check_call(term)
        return term

    def number(self, name: str, node: ast.expr) -> float:
        match node:
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                return -self.number(name, node.operand)
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return float(value)
        raise self.error(f"{name} must be a plain, finite number")

    def size(self, function: str, value: float | None) -> int | None:
        if value is None:
            if function == "poly":
                raise self.error("give poly() a degree, as in poly(x, 2)")
            return None
        least, most = FUNCTIONS[function].sizes
        if not least <= value <= most or value != math.floor(value):
            name = FUNCTIONS[function].options[0]
            raise self.error(f"{name} of {function}() must be a whole number from {least} to {most}")
        return int(value)

    def check_call(self, term: TermSpec) -> None:
        most = FUNCTIONS[term.kind].most_inputs
        if not 1 <= len(term.inputs) <= most or len(set(term.all_inputs)) < len(term.all_inputs):
            raise self.error(
                f"{term.kind}() takes " + ("one input" if most == 1 else f"1 to {most} different inputs")
            )
        if term.kind == "missing" and term.inputs[0].wrapper:
            raise self.error("missing() takes the bare name of a column")
        if any(each.wrapper == "factor" for each in term.inputs):
            raise self.error(f"{term.kind}() needs numbers; for a curve per level write s(x, by=g)")
        if term.kind == "basis" and term.inputs[0].wrapper:
            raise self.error("basis() takes the bare name of a matrix")
        if len(term.inputs) > 1 and (term.by or term.period is not None):
            raise self.error("by= and period= need a smooth of one input")
        if term.period is not None and term.period <= 0:
            raise self.error("period must be positive")
