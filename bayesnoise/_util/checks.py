"""Checks of arguments that several public functions share."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} is {value!r}; give a whole number of at least {least}.")
    return int(value)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} is {value}; give a number between 0 and 1, such as 0.9.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; use one of: {', '.join(choices)}.")
    return value
