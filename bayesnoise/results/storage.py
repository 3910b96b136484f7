"""A fit as one netCDF file: its arrays as variables, and how they fit together as JSON.

Loading builds only the classes in `_CLASSES`, from numbers and text, so it runs no code. Their names and
fields are the file format: to change one, raise `FORMAT_VERSION` and migrate older files in `load`.
"""

import dataclasses
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._version import __version__
from bayesnoise.design import bases, support
from bayesnoise.design.columns import Column
from bayesnoise.design.distribution import Squash
from bayesnoise.design.layout import Layout
from bayesnoise.design.side import Block, Side
from bayesnoise.design.spec import Described, Normal, Spec, describe_prior
from bayesnoise.design.syntax import Input, TermSpec
from bayesnoise.design.table import Table
from bayesnoise.design.term import Part, Term
from bayesnoise.fitting.assembly import Carried
from bayesnoise.fitting.methods import Options
from bayesnoise.inference.factor import Factor
from bayesnoise.inference.gaussian_posterior import GaussianPosterior, LawSpread
from bayesnoise.inference.law import Law
from bayesnoise.inference.likelihood import Floor
from bayesnoise.inference.posterior import Gaussian
from bayesnoise.inference.sampled_posterior import SampledPosterior
from bayesnoise.inference.shapes import SHAPES, NormalShape, StudentT
from bayesnoise.inference.target_map import Affine, BoxCox, Log, YeoJohnson

from .fit import Fit
from .fitted import Fitted

FORMAT_VERSION = 2
_RENAMED = {"Fit": "Fitted", "Design": "Layout", "design": "layout"}
_CLASSES: dict[str, Any] = {
    each.__name__: each
    for each in (
        *(Fitted, Options, Carried, Gaussian, GaussianPosterior, SampledPosterior),
        *(LawSpread, Factor, Law, Floor, Affine, Log, BoxCox, YeoJohnson, *SHAPES.values()),
        *(Layout, Spec, Normal, Described, Column, Table, Side, Block, Term, Part, TermSpec, Input),
        *(Squash, bases.Axis, *bases.Basis.__args__, *support.Support.__args__),
    )
}


def save(fit: Fitted, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    arrays: dict[str, np.ndarray] = {}
    attrs = {"bayesnoise_format": FORMAT_VERSION, "bayesnoise_version": __version__}
    attrs["structure"] = json.dumps(_encode(fit, "fit", arrays))
    variables = {
        name: ([f"{name}.{axis}" for axis in range(each.ndim)], each) for name, each in arrays.items()
    }
    checksums = {name: {"fletcher32": True, "_FillValue": None} for name in arrays}
    target = Path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise FileNotFoundError(f"Can't write {path}; give a file name inside a folder that exists.")
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        xr.Dataset(variables, attrs=attrs).to_netcdf(temporary, engine="h5netcdf", encoding=checksums)
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, in this release or an earlier one. No code in the file is run."""
    import xarray as xr

    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}; check the name.")
    version = None
    try:
        with xr.open_dataset(
            Path(path), engine="h5netcdf", phony_dims="access", mask_and_scale=False
        ) as dataset:
            version = int(dataset.attrs["bayesnoise_format"])
            if version <= FORMAT_VERSION:
                fit = _decode(json.loads(dataset.attrs["structure"]), dataset)
                fit.predict(fit.layout.table.take(slice(1))).mean  # noqa: B018  (do the parts fit together?)
                return Fit(fit)
    except PermissionError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        fault = "is damaged" if version else "is cut short, or is not a fit that bayesnoise saved"
        raise ValueError(f"{path} {fault}; copy it again, or fit and save anew.") from error
    raise ValueError(
        f"{path} has format {version}, newer than this release's {FORMAT_VERSION}; upgrade bayesnoise."
    )


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value. Every object is tagged with its type, and arrays move to `arrays`."""
    kind = type(value).__name__
    if isinstance(value, Spec):
        value = dataclasses.replace(value, priors={**value.priors} | _described(value))
    if _CLASSES.get(kind) is type(value):
        fields = getattr(value, "_fields", None) or [each.name for each in dataclasses.fields(value)]
        return {
            kind: {key: _encode(getattr(value, key), f"{name}.{key.lstrip('_')}", arrays) for key in fields}
        }
    if isinstance(value, pd.Index):
        return {"index": _encode(_index_parts(value), name, arrays)}
    if isinstance(value, np.ndarray) and not value.ndim:
        return value.item()
    if isinstance(value, np.ndarray):
        if not value.size:
            return {"empty": value.shape}
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Mapping):  # keys are users' text, which a variable's name can't hold
        return {
            "mapping": {
                key: _encode(each, f"{name}.{i}", arrays) for i, (key, each) in enumerate(value.items())
            }
        }
    if isinstance(value, tuple):
        return [_encode(each, f"{name}.{i}", arrays) for i, each in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, dataset: Any) -> Any:
    if isinstance(node, list):
        return tuple(_decode(each, dataset) for each in node)
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "array":
        return dataset[content].to_numpy()
    if kind == "empty":
        return np.empty(0).reshape(content)
    if kind == "index":
        return _index_from(*_decode(content, dataset))
    fields = {key: _decode(each, dataset) for key, each in content.items()}
    if kind == "mapping":
        return fields
    renamed = {_RENAMED.get(key, key).lstrip("_"): each for key, each in fields.items()}
    if kind == "Design":
        raw = Affine(renamed.pop("offset"), renamed.pop("scale"))
        renamed |= {"law": Law(NormalShape(), raw), "floor": Floor(renamed["floor"]), "raw": raw}
    if kind == "GaussianPosterior" and "law" not in renamed:
        spread = LawSpread(
            np.empty((len(renamed["w"]), 0)), np.empty((len(renamed["u"]), 0)), np.empty((0, 0))
        )
        renamed |= {key: Factor(renamed[key]) for key in ("w_factor", "u_factor")}
        renamed |= {"law": NormalShape(), "law_spread": spread}
    if kind == "SampledPosterior" and "law" not in renamed:
        renamed["law"] = NormalShape() if (nu := renamed.pop("nu")) is None else StudentT(nu)
    if kind == "Fit":
        law = Law(renamed["posterior"].law, renamed["layout"].raw)
        renamed["posterior"] = dataclasses.replace(renamed["posterior"], law=law)
    return _CLASSES[_RENAMED.get(kind) or kind](**renamed)


def _described(spec: Spec) -> dict[str, Described]:
    return {name: Described(describe_prior(prior)) for name, prior in spec.pymc_priors.items()}


def _index_parts(index: pd.Index) -> tuple[str, str | None, Any]:
    """Row labels that are numbers, or dates without a time zone, keep their type. Others become text."""
    name = None if index.name is None else str(index.name)
    if isinstance(index, pd.RangeIndex):
        return "range", name, (index.start, index.stop, index.step)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        values = index.to_numpy()
        return str(index.dtype), name, values.view(np.int64) if index.dtype.kind == "M" else values
    return "text", name, tuple(map(str, index))


def _index_from(kind: str, name: str | None, values: Any) -> pd.Index:
    if kind == "range":
        return pd.RangeIndex(*values, name=name)
    return pd.Index(list(values) if kind == "text" else values.view(kind), name=name)
