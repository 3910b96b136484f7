"""What it takes to run a result again: the code, the rows and the versions."""

import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from bayesnoise import generators
from bayesnoise._version import __version__
from bayesnoise.comparison.cross_validation import Comparison
from bayesnoise.comparison.fits import FitComparison
from bayesnoise.comparison.simulation import Study
from bayesnoise.design.data.censoring import marks_name
from bayesnoise.design.formula.spec import Normal, Spec, describe_prior
from bayesnoise.fitting.registry import OWN_DRAWS, method_of
from bayesnoise.model import Model, plan_of, spec_of
from bayesnoise.results.fit import fitted_of
from bayesnoise.results.fitted import Fitted

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pymc", "arviz")
_LONGEST_FOLDS = 600  # characters; longer splits are left to the reader, who made them


def fit_code(fit: Fitted, name: str = "fit") -> list[str]:
    options = fit.options
    lines = [*_marks_code(fit.layout.spec), _model_code(fit.layout.spec)]
    if fit.method == OWN_DRAWS:
        return [*lines, f"{name} = bn.from_draws(model.design(data), trace)  # trace: your own PyMC run"]
    arguments: dict[str, Any] = {"method": fit.method, "seed": options.seed}
    if method_of(fit.method).samples:
        arguments |= {} if options.reruns else {"draws": options.draws}
        arguments |= {"tune": options.tune, "chains": options.chains}
    else:
        arguments["optimizer"] = options.optimizer
    if fit.carried:
        lines.append(
            _call(f"{name} = model.fit", ["earlier_data"], arguments) + "  # and any earlier updates"
        )
        return [*lines, _call(f"{name} = {name}.update", ["data", *_weights(fit)], {})]
    return [*lines, _call(f"{name} = model.fit", ["data", *_weights(fit)], arguments)]


def comparison_code(result: Comparison) -> list[str]:
    settings, given = dict(result.settings), ["model", "data"]
    if "folds" not in settings:
        given.append("test=test")
    elif len(repr(settings["folds"])) > _LONGEST_FOLDS:
        del settings["folds"]
        given.append("folds=folds")
    weights = next((_weights(fitted_of(fit)) for fit in result.fits.values()), [])
    given += [] if "weights" in settings else weights
    given += [] if result.truth is None else [f"truth={_generator_code(result.truth, 'truth')}"]
    weights = [f"weights={settings['weights']!r}"] if "weights" in settings else weights
    lines = _marks_code(spec_of(next(iter(result._models.values()))))
    lines += [] if "" in result._models else ["model = {}"]
    for name, model in result._models.items():
        lines.append(_chosen_code(model, f"model[{name!r}]" if name else "model", weights))
    return [*lines, _call("result = bn.compare", given, settings)]


def fits_code(result: FitComparison) -> list[str]:
    lines = ["fits = {}"]
    for name in result.table.index:
        fit, slot = result.fits.get(name), f"fits[{name!r}]"
        lines += fit_code(fitted_of(fit), slot) if fit else [f"{slot} = trace  # your own PyMC run"]
    test = ["test=test"] if (result.table["scored_by"] == "test").any() else []
    return [*lines, _call("result = bn.compare_fits", ["fits", *test], result._settings)]


def study_code(study: Study) -> list[str]:
    model = _chosen_code(study._model, "model", [])
    settings = {"methods": list(study.table.index)} | {
        k: v for k, v in study._settings.items() if v is not None
    }
    return [
        model,
        _call("result = bn.study", ["model", _generator_code(study.generator, "generator")], settings),
    ]


def versions() -> str:
    libraries = (f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    return ", ".join([f"bayesnoise {__version__}", f"Python {platform.python_version()}", *libraries])


def _chosen_code(model: Model, name: str, weights: list[str]) -> str:
    """Return the code that makes a model, by `Model.auto` if a search chose its terms.

    Such a model is chosen again on each fold, which its formulas alone would not be.
    """
    if (plan := plan_of(model)) is None:
        return _model_code(spec_of(model), name)
    if not plan.sides:
        return f"{_model_code(spec_of(model), name)}  # its shape was chosen again on each fold"
    start = plan.start
    given = {key: getattr(start, key) for key in ("family", "transform") if not getattr(plan, key)}
    given |= {
        key: each for key, each in start.options.items() if key in ("censored", "errors", "upper", "bounds")
    }
    given |= {} if plan.effort == 1 else {"effort": plan.effort}
    return _call(f"{name} = bn.Model.auto", ["data", repr(start.target), *weights], given)


def _marks_code(spec: Spec) -> list[str]:
    """Return code for any column of censoring marks that the command line made, and the user's file lacks."""
    if spec.censored != marks_name(spec.target):
        return []
    return [
        f"if {spec.censored!r} not in data:  # mark the targets that are bounds, such as <0.5",
        f"    cells = data[{spec.target!r}].astype(str).str.strip()",
        "    sides = {'<': 'left', '≤': 'left', '>': 'right', '≥': 'right'}",
        f"    data[{spec.censored!r}] = cells.str[0].map(sides).fillna('none')",
        f"    data[{spec.target!r}] = cells.str.lstrip('<≤>≥= ').astype(float)",
    ]


def _model_code(spec: Spec, name: str = "model") -> str:
    parts = [repr(spec.formula), f"noise={spec.noise!r}"]
    if spec.priors:
        parts.append(
            f"priors={{{', '.join(f'{name!r}: {_prior_code(p)}' for name, p in spec.priors.items())}}}"
        )
    parts += [f"{key}={'bn.' * (key == 'correlation')}{value!r}" for key, value in spec.options.items()]
    return _call(f"{name} = bn.Model", parts, {})


def _prior_code(prior: Any) -> str:
    if isinstance(prior, Normal):
        return f"bn.Normal({float(prior.mean)!r}, sd={float(prior.sd)!r})"
    return f"<PyMC's {describe_prior(prior)}>"


def _generator_code(generator: Any, otherwise: str) -> str:
    shipped = (name for name in generators.__all__ if getattr(generators, name) is generator)
    return next((f"bn.generators.{name}" for name in shipped), otherwise)


def _weights(fit: Fitted) -> list[str]:
    return [] if fit.layout.table.weights is None else ["weights=weights"]


def _call(start: str, parts: list[str], keywords: Mapping[str, Any]) -> str:
    parts = [*parts, *(f"{name}={value!r}" for name, value in keywords.items())]
    line = f"{start}({', '.join(parts)})"
    return line if len(line) <= 100 else "\n".join([f"{start}(", *(f"    {part}," for part in parts), ")"])
