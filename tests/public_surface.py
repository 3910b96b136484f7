"""The public surface as lines of text, and which changes to them break a program. Run it to list them."""

import argparse
import ast
import importlib
import inspect
from pathlib import Path

import bayesnoise as bn
from bayesnoise.cli.arguments import build_parser

MODELS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))
MADE_BY_USERS = (bn.Model, bn.AR1, bn.Normal, bn.NoiseRegressor, bn.generators.Generator)


def call(name, function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def attributes(kind):
    """Its public names, whether fields, properties or methods, and whichever of our classes defines them."""
    ours = [each for each in kind.__mro__ if each.__module__.startswith("bayesnoise")]
    names = {name for each in ours for name in (*vars(each), *inspect.get_annotations(each))}
    return sorted(name for name in names if not name.startswith(("_", "set_")))


def members(name, value):
    if inspect.ismodule(value):
        for each in value.__all__:
            yield from members(f"{name}.{each}", getattr(value, each))
    elif inspect.isclass(value):
        yield call(name, value) if value in MADE_BY_USERS else name
        for each in attributes(value):
            yield from members(f"{name}.{each}", getattr(value, each, None))
    else:
        yield call(name, value) if callable(value) and inspect.isroutine(value) else name


def flags():
    (commands,) = (each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        options = [each for each in parser._actions[1:] if each.option_strings]
        words = [each for each in parser._actions if not each.option_strings]
        yield f"bayesnoise {name}({', '.join(each.dest + '=None' * (not each.required) for each in words)})"
        for action in options:
            default = ",".join(action.default) if isinstance(action.default, list | tuple) else action.default
            for flag in action.option_strings:
                yield f"bayesnoise {name} {flag} = {'required' if action.required else default}"
                yield from (f"bayesnoise {name} {flag} {choice}" for choice in action.choices or ())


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
    tables["Fit.invert()"] = fit.invert([0.0])
    for owner, result in results.items():
        tables |= {f"{owner}.{name}": getattr(result, name) for name in attributes(type(result))}
    for name, table in tables.items():
        if hasattr(table, "columns") and not name.endswith((".scores", "Comparison.noise")):
            yield from (f"{name}[{column!r}]" for column in table.columns)
    yield from (f"Fit.to_arviz().posterior.{name}" for name in sorted(fit.to_arviz().posterior))
    for value in (fit.design.blocks[0], fit.predict(data).interval(), fit.predict(data).draws(1)):
        yield from members(type(value).__name__, type(value))


def surface():
    builds = (
        call(f"models.{p.stem}.build", importlib.import_module(f"models.{p.stem}").build) for p in MODELS
    )
    return [*members("bn", bn), *builds, *flags(), *outputs()]


def arguments(line):
    """Those of a line's call that go by position, and those that go by keyword alone, with their defaults."""
    found = ast.parse(f"def f{line[line.index('(') :]}: ...").body[0].args
    defaults = [None] * (len(found.args) - len(found.defaults)) + found.defaults
    return [
        [(name.arg, default and ast.unparse(default)) for name, default in zip(*each, strict=True)]
        for each in ((found.args, defaults), (found.kwonlyargs, found.kw_defaults))
    ]


def extends(new, old):
    """Whether every call that `old` took still means the same."""
    (positions, keywords), (old_positions, old_keywords) = arguments(new), arguments(old)
    added = [each for each in positions + keywords if each not in old_positions + old_keywords]
    return (
        positions[: len(old_positions)] == old_positions
        and [each for each in positions + keywords if each in old_keywords] == old_keywords
        and all(default for _, default in added)
    )


def broken(pinned, found):
    """The pinned lines that `found` does not honour. A column must keep its place, so new ones go last."""

    def columns(lines, table):
        return [line for line in lines if line.startswith(f"{table}[")]

    def honoured(line):
        if line.endswith(")"):
            return any(extends(new, line) for new in found if new.startswith(line[: line.index("(") + 1]))
        if line.endswith("]"):
            table = line.partition("[")[0]
            return (columns(pinned, table).index(line), line) in enumerate(columns(found, table))
        return line in found

    return [line for line in pinned if not honoured(line)]


if __name__ == "__main__":
    print(*surface(), sep="\n")
