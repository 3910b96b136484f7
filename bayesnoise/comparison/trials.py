"""Timed fits by several methods, and sentences on those that went wrong."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from bayesnoise._util.parallel import Failure
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.methods import Options, check_fittable
from bayesnoise.fitting.registry import METHODS
from bayesnoise.model import Model
from bayesnoise.results.fitted import Fitted, fit_layout

from .names import Name, spoken

_warmed: set[tuple[object, ...]] = set()  # what this process has compiled or loaded


class Timed(NamedTuple):
    fit: Fitted
    seconds: float


def check_model(model: object, name: str = "model") -> None:
    if not isinstance(model, Model):
        raise TypeError(f"{name} is a {type(model).__name__}; pass a bn.Model, such as bn.Model('y ~ s(x)').")


def method_options(
    specs: Iterable[Spec],
    methods: str | Iterable[str],
    seed: int,
    draws: int | None,
    tune: int | None,
    chains: int,
) -> list[Options]:
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    if not names:
        raise ValueError(f"methods is empty; name some of: {', '.join(METHODS)}.")
    options = [Options.checked(name, seed, draws, tune, chains) for name in names]
    for spec, name in product(specs, names):
        check_fittable(spec, name)
    return options


def timed_fit(layout: Layout, options: Options) -> Timed:
    """Fit the layout, and time the fit.

    The first fit of its kind in a process follows a short untimed one, which pays for compilation.
    """
    spec = layout.spec
    kind: tuple[object, ...] = (options.method, layout.is_grouped)
    kind += (spec.formula, spec.noise) if spec.pymc_priors else ()
    if kind not in _warmed:
        with contextlib.suppress(Exception):  # the real fit reports any fault
            fit_layout(layout, replace(options, draws=4, tune=4, chains=1, reruns=False))
            _warmed.add(kind)
    start = time.perf_counter()
    return Timed(fit_layout(layout, options), time.perf_counter() - start)


def trouble(
    name: Name, method: str, failures: Sequence[Failure], unconverged: int, total: int, unit: str
) -> list[str]:
    """Return sentences on how many of an entry's `total` tries failed or did not converge.

    `unit` names the tries: "folds" or "runs".
    """
    found = []
    if failures:
        found.append(
            f"{spoken(name)} failed on {len(failures):,} of {total:,} {unit}, so it has no score: "
            f"{failures[0].reason}"
        )
    if unconverged:
        found.append(
            f"{spoken(name)} did not converge on {unconverged:,} of {total:,} {unit}, which still count in "
            f"its score. {METHODS[method].remedy}"
        )
    return found
