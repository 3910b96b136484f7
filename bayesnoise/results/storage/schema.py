"""The file format: the kinds of object that a saved fit may hold, and the fields of each.

- A new class is a new line of `_KINDS`. A noise shape needs none, nor does one of a function's `BASES`.
- A new field is one more word. Files that lack it get the class's default, which must then never change.
- To rename a class, change only the class on its line. To rename a field, write `saved=attribute`.
- Any other change to a released format raises `FORMAT_VERSION`, and adds a step to `upgrades`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.findings import Finding
from bayesnoise.design.data.columns import Column
from bayesnoise.design.data.distribution import Squash
from bayesnoise.design.data.series import AR1, History
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import Described, Normal, Spec, describe_prior
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.layout import support
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.level_sites import LevelSites
from bayesnoise.design.layout.side import Block, Side
from bayesnoise.design.terms import bases, patches
from bayesnoise.design.terms.functions import FUNCTIONS
from bayesnoise.design.terms.groups import Effect, Group
from bayesnoise.design.terms.process import Process
from bayesnoise.design.terms.term import Part, Term
from bayesnoise.fitting.assembly import Carried
from bayesnoise.fitting.methods import Options
from bayesnoise.inference.linalg.bordered_factor import BorderedFactor
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.linalg.joint_factor import JointFactor
from bayesnoise.inference.posterior.averaged import AveragedPosterior
from bayesnoise.inference.posterior.base import Gaussian
from bayesnoise.inference.posterior.gaussian import GaussianPosterior, LawSpread
from bayesnoise.inference.posterior.grouped import GroupedPosterior
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.posterior.scale_spread import ScaleSpread
from bayesnoise.inference.posterior.tether import Tether
from bayesnoise.inference.rows import target_map
from bayesnoise.inference.rows.floor import Floor
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.readings import Bounds
from bayesnoise.inference.rows.shapes import SHAPES
from bayesnoise.results.fitted import Fitted

from .stacks import stacked, unstacked
from .tree import Node, map_nodes

FORMAT_VERSION = 3

_OF_GAUSSIAN = (
    "w u w_factor u_factor coupling w_sd u_sd averages_w averages_u law law_spread drift scale_spread tether"
)
# The kind's name in the file: (its class, its fields' names in the file).
_KINDS: dict[str, tuple[type, str]] = {
    "Fit": (Fitted, "design=layout posterior converged findings options carried"),
    "Finding": (Finding, "code severity text"),
    "Options": (Options, "method seed draws tune chains optimizer reruns"),
    "Carried": (Carried, "w u rows"),
    # Posteriors
    "Gaussian": (Gaussian, "mean covariance"),
    "GaussianPosterior": (GaussianPosterior, _OF_GAUSSIAN),
    "SampledPosterior": (SampledPosterior, "w u w_sd u_sd law stats"),
    "AveragedPosterior": (AveragedPosterior, "parts weights at_mode"),
    "ScaleSpread": (ScaleSpread, "quantiles root"),
    "Tether": (Tether, "places centre sd"),
    "LawSpread": (LawSpread, "w u theta"),
    "Factor": (Factor, "root"),
    "GroupedPosterior": (GroupedPosterior, _OF_GAUSSIAN),
    "BorderedFactor": (BorderedFactor, "root own_roots slopes tail"),
    "JointFactor": (JointFactor, "both w_shared w_effects w_half_log_det"),
    # The target and its noise
    "Law": (Law, "shape target_map held rho least_rho bounds"),
    "Bounds": (Bounds, "lower upper"),
    "Floor": (Floor, "least rounding"),
    "Affine": (target_map.Affine, "offset scale"),
    "Log": (target_map.Log, "offset scale ceiling"),
    "Logit": (target_map.Logit, "offset scale lo hi"),
    "BoxCox": (target_map.BoxCox, "offset scale lo hi exponent"),
    "YeoJohnson": (target_map.YeoJohnson, "offset scale lo hi exponent"),
    # The model and its rows
    "Design": (
        Layout,
        "law floor raw spec columns mean noise supports table notes history level_sites donors",
    ),
    "Spec": (
        Spec,
        "formula noise precision standardize priors family transform censored correlation "
        "errors bounds upper skew fills_gaps",
    ),
    "AR1": (AR1, "time by"),
    "History": (History, "correlation table step"),
    "Normal": (Normal, "mean sd"),
    "Described": (Described, "text"),
    "Column": (Column, "name kind levels width clock is_open is_optional ends fill"),
    "Table": (Table, "values index weights labelled excluded allows_new gaps"),
    # Terms
    "Side": (Side, "terms blocks groups skew"),
    "Group": (Group, "by keys labels effects pairs"),
    "Effect": (Effect, "label name lines cells"),
    "Block": (Block, "name side start labels mean sd rate unit offset usual_rate has_prior"),
    "Term": (Term, "spec bases parts transform shift empty"),
    "Part": (Part, "label names unit origin rate"),
    "TermSpec": (TermSpec, "kind inputs by k period lo hi"),
    "Input": (Input, "column wrapper lo"),
    # Bases
    "Squash": (Squash, "lower upper reach"),
    "Axis": (bases.Axis, "input lo hi squash"),
    "Line": (bases.Line, "input centre scale"),
    "Levels": (bases.Levels, "column values labels"),
    "Spline": (bases.Spline, "axis knots extend"),
    "Cycle": (bases.Cycle, "input origin period width"),
    "Surface": (bases.Surface, "axes orders means"),
    "Gaussians": (bases.Gaussians, "input lo hi width"),
    "Polynomials": (bases.Polynomials, "input lo hi width"),
    "Matrix": (bases.GivenColumns, "column centre scale"),
    "Process": (Process, "axes points lengths sd in_noise"),
    "Ground": (patches.Ground, "axes is_cycle by level"),
    "Feature": (patches.Feature, "ground centre frame profile"),
    "Jump": (patches.Jump, "ground centre frame gap decays"),
    "Ripple": (patches.Ripple, "ground centre frame"),
    # Where the training rows lie
    "LevelSites": (LevelSites, "block by central shares held"),
    "Range": (support.Range, "input lo hi gaps period"),
    "Box": (support.Box, "column lo hi"),
    "RangeByLevel": (support.RangeByLevel, "input levels lo hi crossed"),
    "Cells": (support.Cells, "axes empty"),
}


class Kind(NamedTuple):
    name: str
    cls: type
    attributes: dict[str, str]  # by their names in the file


def kinds() -> list[Kind]:
    classes: dict[str, type] = {f"shape.{name}": cls for name, cls in SHAPES.items()}
    for name, function in FUNCTIONS.items():
        classes |= {f"{name}.{cls.__name__}": cls for cls in getattr(function.code, "BASES", ())}
    registered = {name: (cls, " ".join(_fields_of(cls))) for name, cls in classes.items()}
    return [
        Kind(name, cls, {word.split("=")[0]: word.split("=")[-1] for word in fields.split()})
        for name, (cls, fields) in (_KINDS | registered).items()
    ]


def kind_of(cls: type, known: Mapping[type, Kind]) -> Kind:
    """Return a class's kind in the file format, refusing a class that would not come back whole."""
    if cls not in known:
        raise TypeError(
            f"A fit holds a {cls.__qualname__}, which the file format lacks; add it to {__name__}."
        )
    kind = known[cls]
    if differing := set(_fields_of(cls)) ^ set(kind.attributes.values()):
        raise TypeError(
            f"{cls.__qualname__} and the file format differ in the fields {sorted(differing)}; "
            f"mend the line of {kind.name!r} in {__name__}."
        )
    return kind


def to_tree(fit: Fitted) -> Node:
    known = {kind.cls: kind for kind in kinds()}

    def branch(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value if value.ndim else value.item()
        if value is None or isinstance(value, str | int | float | pd.Index):
            return value
        if type(value) in (tuple, list):  # and not a named tuple
            return tuple(map(branch, value))
        if isinstance(value, Mapping):
            return {key: branch(each) for key, each in value.items()}
        if isinstance(value, Spec):
            value = _with_described_priors(value)
        kind = kind_of(type(value), known)
        node = Node(kind.name, {name: branch(getattr(value, own)) for name, own in kind.attributes.items()})
        return node.having(parts=stacked(node["parts"])) if isinstance(value, AveragedPosterior) else node

    return branch(fit)


def from_tree(tree: Node) -> Fitted:
    known = {kind.name: kind for kind in kinds()}

    def build(node: Node) -> Any:
        kind = known[node.kind]
        return kind.cls(**{kind.attributes[name]: each for name, each in node.fields.items()})

    return map_nodes(build, map_nodes(unstacked, tree))


def _fields_of(cls: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else cls._fields


def _with_described_priors(spec: Spec) -> Spec:
    """Return the spec with each PyMC prior replaced by its description, since such a prior is code."""
    described = {name: Described(describe_prior(prior)) for name, prior in spec.pymc_priors.items()}
    return dataclasses.replace(spec, priors={**spec.priors, **described})
