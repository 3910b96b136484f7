"""What it takes to run a result again: the code, the rows and the versions."""

import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from .._version import __version__
from ..design.spec import Normal, Spec, describe_prior
from ..fit import Fit
from ..fitting import SAMPLERS

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pymc", "arviz")


def fit_code(fit: Fit, name: str = "fit") -> list[str]:
    options, lines = fit._options, [_model_code(fit.design._spec)]
    if fit.method == "draws":
        return [*lines, f"{name} = bn.from_draws(model.design(data), trace)  # trace: your own PyMC run"]
    arguments: dict[str, Any] = {"method": fit.method, "seed": options.seed}
    if fit.method in SAMPLERS:
        arguments |= {"draws": options.draws, "tune": options.tune, "chains": options.chains}
    else:
        arguments["optimizer"] = options.optimizer
    if fit._carried:
        lines.append(
            f"{_call(f'{name} = model.fit', ['earlier_data'], arguments)}  # and any earlier updates"
        )
        return [*lines, _call(f"{name} = {name}.update", ["data", *_weights(fit)], {})]
    return [*lines, _call(f"{name} = model.fit", ["data", *_weights(fit)], arguments)]


def comparison_code(result: Any) -> list[str]:
    fits = result.fits
    if not hasattr(result, "settings"):
        lines = [line for name, fit in fits.items() for line in fit_code(fit, f"fits[{name!r}]")]
        return ["fits = {}", *lines, "result = bn.compare_fits(fits)"]
    first = next(iter(fits.values()))
    return [_model_code(first.design._spec), _call("result = bn.compare", ["model", "data"], result.settings)]


def versions() -> str:
    libraries = (f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    return ", ".join([f"bayesnoise {__version__}", f"Python {platform.python_version()}", *libraries])


def _model_code(spec: Spec) -> str:
    parts = [repr(spec.formula), f"noise={spec.noise!r}"]
    if spec.priors:
        parts.append(
            f"priors={{{', '.join(f'{name!r}: {_prior_code(p)}' for name, p in spec.priors.items())}}}"
        )
    parts += [f"precision={spec.precision}"] if spec.precision else []
    parts += [] if spec.standardize else ["standardize=False"]
    return _call("model = bn.Model", parts, {})


def _prior_code(prior: Any) -> str:
    if isinstance(prior, Normal):
        return f"bn.Normal({float(prior.mean)!r}, sd={float(prior.sd)!r})"
    return f"<PyMC's {describe_prior(prior)}>"


def _weights(fit: Fit) -> list[str]:
    return [] if fit.design._table.weights is None else ["weights=weights"]


def _call(start: str, parts: list[str], keywords: Mapping[str, Any]) -> str:
    parts = [*parts, *(f"{name}={value!r}" for name, value in keywords.items())]
    line = f"{start}({', '.join(parts)})"
    return line if len(line) <= 100 else "\n".join([f"{start}(", *(f"    {part}," for part in parts), ")"])
