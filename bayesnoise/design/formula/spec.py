"""A model's description before it meets data: formulas, priors and units."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any

from bayesnoise._util import checks
from bayesnoise.design.data.series import AR1, kinds_of
from bayesnoise.inference.rows.readings import Bounds
from bayesnoise.inference.rows.series import RHO
from bayesnoise.inference.rows.shapes import SHAPES
from bayesnoise.inference.rows.target_map import EXPONENT

from .combinations import check_features
from .group_formula import GroupSpec, parse_groups
from .parser import parse, right_side
from .syntax import INTERCEPT, Input, TermSpec, with_margins

SIDES = ("mean", "noise")
TRANSFORMS = (None, "log", "power", "logit")


@dataclass(frozen=True)
class Normal:
    """A Gaussian prior that every method accepts.

    On a coefficient it is in the units of the data. On `sigma` or a block's `.sd` it is cut off at zero,
    and on `rho` at zero and one.

    Args:
        mean: The centre of the prior.
        sd: Its standard deviation.
    """

    mean: float
    sd: float

    def __post_init__(self) -> None:
        numbers = all(isinstance(each, Real) and math.isfinite(each) for each in (self.mean, self.sd))
        if not numbers or self.sd <= 0:
            raise ValueError(
                f"Normal needs a finite mean and a positive sd, not {self.mean!r} and {self.sd!r}."
            )


@dataclass(frozen=True)
class Described:
    """The name of a PyMC prior in a fit that was loaded from a file, which can't hold the prior itself."""

    text: str


def describe_prior(prior: Any) -> str:
    if isinstance(prior, Normal):
        return f"Normal({prior.mean:g}, sd={prior.sd:g})"
    if isinstance(prior, Described):
        return prior.text
    from pymc.printing import str_for_dist

    return str(str_for_dist(prior)).split("~")[-1].strip()


def checked_bounds(bounds: Any) -> tuple[float | None, float | None] | None:
    """Return a user's `bounds=` as floats, with None for an open end and for no bounds at all."""
    if bounds is None:
        return None
    pair = tuple(bounds) if isinstance(bounds, Iterable) and not isinstance(bounds, str) else ()
    if len(pair) == 2 and all(isinstance(each, Real | None) for each in pair):
        lower, upper = (
            end if each is None else float(each) for each, end in zip(pair, Bounds(), strict=True)
        )
        if lower < upper:
            ends = (lower if math.isfinite(lower) else None, upper if math.isfinite(upper) else None)
            return None if ends == (None, None) else ends
    raise ValueError(
        f"bounds is {bounds!r}; give the least and the greatest target, as in (0, 100) or (0, None)."
    )


@dataclass(frozen=True)
class Spec:
    formula: str
    noise: str
    precision: tuple[float, float] | None = None
    standardize: bool = True
    priors: Mapping[str, Any] = field(default_factory=dict)
    family: str = "normal"
    transform: str | None = None
    censored: str | None = None  # the column that marks censored rows
    correlation: AR1 | None = None
    errors: str | None = None  # the column of stated sds
    bounds: tuple[float | None, float | None] | None = None
    upper: str | None = None  # the column of the targets' upper ends
    skew: str | None = None  # the terms of the skew
    # Whether a new row may lack an input that no term has an effect for, as in any model that `auto` chose.
    fills_gaps: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        checks.one_of("family", self.family, tuple(SHAPES))
        if self.transform not in TRANSFORMS:
            raise ValueError(f"transform is {self.transform!r}; use None, 'log', 'power' or 'logit'.")
        if self.transform == "power" and not self.standardize:
            raise ValueError("transform='power' needs standardize=True; use that, or transform='log'.")
        check_features(self)
        for name, prior in self.priors.items():
            self._check_prior(name, prior)

    @property
    def target(self) -> str:
        return parse(self.formula, with_target=True)[0]

    @cached_property
    def terms(self) -> dict[str, tuple[TermSpec, ...]]:
        """Each side's terms, with the margins that they imply."""
        return {
            "mean": with_margins(parse(self.formula, with_target=True)[1]),
            "noise": with_margins(parse(self.noise, with_target=False)[1]),
            "skew": with_margins(parse(self.skew or "1", with_target=False)[1]),
        }

    @property
    def limits(self) -> Bounds:
        """The `bounds` as numbers. Those of a logit are 0 and 1 by default."""
        lower, upper = self.bounds or ((0.0, 1.0) if self.transform == "logit" else (None, None))
        return Bounds(-math.inf if lower is None else lower, math.inf if upper is None else upper)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `Model` that differ from their defaults, but for `priors`."""
        skipped = ("formula", "noise", "priors", "fills_gaps")
        given = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in skipped}
        return {name: value for name, value in given.items() if value != getattr(Spec, name)}

    @property
    def filled(self) -> tuple[str, ...]:
        """The columns whose missing cells have an effect of their own, so that their rows are kept."""
        return tuple(
            dict.fromkeys(term.inputs[0].column for term in self.all_terms if term.kind == "missing")
        )

    @cached_property
    def groups(self) -> dict[str, tuple[GroupSpec, ...]]:
        return {"mean": parse_groups(right_side(self.formula)), "noise": parse_groups(self.noise)}

    @property
    def groupings(self) -> tuple[str, ...]:
        """The columns that define groups, which are those after a bar."""
        return tuple(dict.fromkeys(name for side in SIDES for each in self.groups[side] for name in each.by))

    @property
    def all_terms(self) -> list[TermSpec]:
        """The terms of the mean, the noise and the skew, and the products that vary by group."""
        varying = (product for side in SIDES for each in self.groups[side] for product in each.products)
        return [
            *(term for each in self.terms.values() for term in each),
            *(TermSpec("product", each) for each in varying),
        ]

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(each for term in self.all_terms for each in term.all_inputs))

    @property
    def kinds(self) -> dict[str, str]:
        """How each column is read.

        That is as a "number" (or a date), "text", "label", "group", "matrix" or "any"; as the marks of
        "censoring"; as a stated "error"; or as the "lower" or the "upper" end of the target.
        """
        uses: dict[str, set[str]] = {self.target: {"number"}}
        for term in self.all_terms:
            for each in () if term.kind == "missing" else term.all_inputs:
                if term.kind == "basis":
                    use = "matrix"
                elif each.wrapper:
                    use = "text" if each.wrapper == "factor" else "number"
                else:
                    use = "any" if term.kind == "product" or each is term.by else "number"
                uses.setdefault(each.column, set()).add(use)
        for name in self.groupings:
            uses.setdefault(name, set()).add("group")
        for name, found in uses.items():
            if "matrix" in found and len(found) > 1:
                raise ValueError(
                    f"{name!r} is used both in basis() and as a column; give it under two names."
                )
        kinds = {
            name: min(found, key=("matrix", "number", "text", "any", "group").index)
            for name, found in uses.items()
        }
        for name, need in kinds_of(self.correlation).items() if self.correlation else ():
            kinds[name] = need if need == "number" else kinds.get(name, need)
        kinds |= {name: "any" for name in self.filled if name not in kinds}
        if self.upper:
            kinds[self.target] = "lower"
        roles = {self.errors: "error", self.censored: "censoring", self.upper: "upper"}
        return kinds | {name: role for name, role in roles.items() if name and name not in kinds}

    @property
    def parameters(self) -> tuple[str, ...]:
        names = []
        for side in SIDES:
            names.append(f"{side}.{INTERCEPT}")
            for label in (label for term in self.terms[side] for label in term.block_labels):
                names += [f"{side}.{label}", f"{side}.{label}.sd"]
            names += [f"{side}.{each.name_of(one)}.sd" for each in self.groups[side] for one in each.products]
        names += [] if self.terms["noise"] or self.groups["noise"] else ["sigma"]
        names += [each.name for each in SHAPES[self.family].parameters]
        labels = (label for term in self.terms["skew"] for label in term.block_labels)
        names += [f"skew.{label}{suffix}" for label in labels for suffix in ("", ".sd")]
        names += [RHO.name] if self.correlation else []
        return (*names, EXPONENT.name) if self.transform == "power" else tuple(names)

    @property
    def pymc_priors(self) -> dict[str, Any]:
        return {name: prior for name, prior in self.priors.items() if not isinstance(prior, Normal)}

    def _check_prior(self, name: str, prior: Any) -> None:
        if name not in self.parameters:
            hint = " 'sigma' needs noise=\"1\"." if name == "sigma" else ""
            raise ValueError(
                f"No parameter is called {name!r}.{hint} Use one of: {', '.join(self.parameters)}."
            )
        if self.parameters.count(name) > 1:
            raise ValueError(f"{name!r} names both a column's effect and a block's sd; rename the column.")
        if not isinstance(prior, Normal | Described) and getattr(prior, "owner", None) is None:
            raise TypeError(
                f"The prior for {name!r} is {prior!r}; give bn.Normal(mean, sd=...) or a PyMC "
                "distribution made with .dist(), such as pm.HalfNormal.dist(1)."
            )
        rival = f"noise.{INTERCEPT}" if name == "sigma" else f"{name}.sd"
        if rival in self.priors:
            raise ValueError(f"The priors for {name!r} and {rival!r} contradict each other; keep one.")
