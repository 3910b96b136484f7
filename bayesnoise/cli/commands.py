"""What each command does. Results go to standard output, and everything else to standard error."""

import io
import os
import sys
import textwrap
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import pandas as pd

from bayesnoise._util import checks
from bayesnoise._util.files import replacing
from bayesnoise._util.warnings import warn
from bayesnoise.fitting.registry import COMPARED, METHODS
from bayesnoise.model import Model, spec_of
from bayesnoise.reporting.spreadsheet import write_csv
from bayesnoise.results.description import facts
from bayesnoise.results.fit import fitted_of
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.storage import load

from .arguments import UsageError
from .inputs import models_and_rows
from .inversion import inversions
from .outputs import check_outputs, with_folder
from .predictions import predictions
from .splits import split

_MANY_ROWS = 2_000  # beyond which the samplers take many minutes over all the folds
_KEY = (
    "log_density is the mean over held-out rows, and higher is better. diff is the gap to the best. "
    "coverage90 should be near 0.9. seconds is one fit. crps is in the target's units, and lower is better."
)


def compare(arguments: Namespace) -> None:
    from bayesnoise.comparison import cross_validation
    from bayesnoise.reporting.pages import report

    table, page = arguments.out / "table.csv", arguments.out / "report.html"
    check_outputs([table, page], [arguments.file])
    models, data = models_and_rows(arguments)
    data, folds, how = split(arguments, data)
    if arguments.methods is COMPARED and len(data) > _MANY_ROWS:
        warn([f"gibbs and nuts are slow on {len(data):,} rows; --methods ml,type2,laplace leaves them out."])
    first, *others = models.values()
    run = partial(
        cross_validation.compare, models if others else first, data, folds=folds, **_sampling(arguments)
    )
    fast = [name for name in arguments.methods if not METHODS[name].samples]
    if 0 < len(fast) < len(arguments.methods) and (arguments.file is None or sys.stderr.isatty()):
        with warnings.catch_warnings(action="ignore"):  # the full run raises them
            early = _grid(run(methods=fast).table)
        print(f"The fast methods, while the samplers run:\n\n{early}\n", file=sys.stderr, flush=True)
    result = run(methods=arguments.methods, n_jobs=arguments.jobs)
    if result.table["log_density"].isna().all():
        raise ValueError("No method could be scored, so nothing was written; the warnings above say why.")
    try:
        with replacing(with_folder(table)) as path:
            write_csv(result.table, path)
        report(result, page)
    finally:  # Last, so that a closed pipe loses no file; and always, so that a full disk loses no result.
        rows = {"data": f"{len(result.scores):,} rows of {arguments.file or 'mcycle'}, {how}"}
        *earlier, last = map(_described, models.values())
        heading = "\n\n".join(map(_fields, [*earlier, last | rows]))
        verdict = "\n".join(textwrap.fill(line, 100) for line in result.verdict.splitlines())
        print(heading, _grid(result.table), textwrap.fill(_KEY, 100), verdict, sep="\n\n")
    print(f"\nWrote {table} and {page}")


def fit(arguments: Namespace) -> None:
    outputs = [each for each in (arguments.out, arguments.report) if each]
    check_outputs(outputs, [arguments.file])
    if len({os.path.realpath(each) for each in outputs}) < len(outputs):
        raise UsageError("--out and --report name the same file; give the report its own, such as fit.html.")
    models, data = models_and_rows(arguments)
    (model,) = models.values()
    fitted = model.fit(data, arguments.method, **_sampling(arguments))
    fitted.save(with_folder(arguments.out))
    if arguments.report:
        from bayesnoise.reporting.pages import report

        report(fitted, with_folder(arguments.report))
    print(_fields(facts(fitted_of(fitted))), f"Wrote {' and '.join(map(str, outputs))}", sep="\n\n")


def predict(arguments: Namespace) -> None:
    _write_answers(arguments, predictions)


def invert(arguments: Namespace) -> None:
    _write_answers(arguments, inversions)


def _write_answers(arguments: Namespace, answers: Callable[[Namespace, Fitted, float], pd.DataFrame]) -> None:
    level = checks.probability("--level", arguments.level)
    check_outputs([arguments.out] if arguments.out else [], [arguments.fit, arguments.file], stream=True)
    fitted = fitted_of(load(arguments.fit))
    frame = answers(arguments, fitted, level)
    if arguments.out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # the same bytes as in a file, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv(frame, sys.stdout, index=arguments.lines)
        return
    with replacing(with_folder(arguments.out)) as path:
        write_csv(frame, path, index=arguments.lines)


def reproduce(arguments: Namespace) -> None:
    from bayesnoise import reproduce as experiments

    check_outputs(arguments.out / name for name in experiments.FILES)
    for name, result in experiments.run(
        seed=arguments.seed, repeats=arguments.repeats, n_jobs=arguments.jobs
    ):
        with replacing(with_folder(arguments.out / name)) as path:
            if isinstance(result, pd.DataFrame):
                write_csv(result, path)
            else:
                result.savefig(path, dpi=110)
        print(f"Wrote {arguments.out / name}", flush=True)
        if isinstance(result, pd.DataFrame):
            print(f"\n{_grid(result)}\n")


def _sampling(arguments: Namespace) -> dict:
    return {"seed": arguments.seed, "draws": arguments.draws, "tune": arguments.tune}


def _described(model: Model) -> dict[str, str]:
    return {"mean": model.formula, "noise": model.noise} | {
        k: str(v) for k, v in spec_of(model).options.items()
    }


def _fields(fields: dict[str, str]) -> str:
    width = max(map(len, fields)) + 2
    return "\n".join(f"{name:<{width}}{text}" for name, text in fields.items())


def _grid(table: pd.DataFrame) -> str:
    """Return a table as text, with three decimals so that the points line up.

    A disastrous score gets an exponent, in place of a long run of digits.
    """
    return table.reset_index().to_string(
        index=False,
        na_rep="-",
        float_format=lambda value: f"{value:.3f}" if abs(value) < 1e4 else f"{value:.2e}",
    )
