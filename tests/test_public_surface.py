"""What programs may rely on. A line of the pinned surface may be added, but never changed or removed."""

import argparse
import ast
import dataclasses
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import bayesnoise as bn
from bayesnoise.cli.arguments import build_parser

PINNED = Path(__file__).parent / "data" / "public_surface.txt"
MODELS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))
MADE_BY_USERS = (bn.Model, bn.Normal, bn.NoiseRegressor, bn.generators.Generator)


def call(name, function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def members(name, value):
    if inspect.ismodule(value):
        for each in value.__all__:
            yield from members(f"{name}.{each}", getattr(value, each))
    elif inspect.isclass(value):
        yield call(name, value) if value in MADE_BY_USERS else name
        fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        own = {each for each in (*vars(value), *fields) if not each.startswith(("_", "set_"))}
        for each in sorted(own):
            yield from members(f"{name}.{each}", getattr(value, each, None))
    else:
        yield call(name, value) if inspect.isroutine(value) else name


def flags():
    (commands,) = (each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        for action in parser._actions[1:]:
            yield f"bayesnoise {name} {' '.join(action.option_strings) or action.dest}"


def outputs():
    model, data = bn.Model("y ~ x"), bn.generators.goldberg.sample(60)
    fit, truth = model.fit(data, "gibbs"), bn.generators.goldberg
    results = {
        "Comparison": bn.compare(model, data, methods=["ml"], folds=2, truth=truth),
        "FitComparison": bn.compare_fits({"a": fit, "b": fit}),
        "Study": bn.study(model, truth, methods=["ml"], repeats=2),
        "Diagnosis": bn.diagnose(fit),
        "GroupFits": bn.fit_groups(model, data.assign(g="a"), by="g"),
    }
    tables = {"Fit.summary()": fit.summary(), "Prediction.to_frame()": fit.predict(data).to_frame()}
    for owner, result in results.items():
        tables |= {f"{owner}.{name}": each for name, each in vars(result).items() if name[0] != "_"}
    for name, table in tables.items():
        if hasattr(table, "columns") and not name.endswith((".scores", "Comparison.noise")):
            yield from (f"{name}[{column!r}]" for column in table.columns)
    yield from (f"Fit.to_arviz().posterior[{name!r}]" for name in sorted(fit.to_arviz().posterior))
    for value in (fit.design.blocks[0], fit.predict(data).interval(), fit.predict(data).draws(1)):
        yield from members(type(value).__name__, type(value))


def surface():
    builds = (
        call(f"models.{p.stem}.build", importlib.import_module(f"models.{p.stem}").build) for p in MODELS
    )
    return [*members("bn", bn), *builds, *flags(), *outputs()]


def test_the_public_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import bayesnoise", {"pandas", "pymc", "matplotlib", "numba", "sklearn"}),
        (
            "import bayesnoise as bn; bn.Model('accel ~ s(times)').fit(bn.datasets.load('mcycle'))",
            {"pymc", "matplotlib", "numba", "sklearn", "arviz"},
        ),
    ],
    ids=["import", "default fit"],
)
def test_heavy_libraries_load_only_when_used(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not absent & set(loaded.split())


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_model_file_uses_only_the_public_api(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            assert not node.module.startswith(("bayesnoise.", "models"))
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))
