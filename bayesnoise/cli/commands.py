"""What each command does. Results go to standard output, and everything else to standard error."""

import io
import sys
import textwrap
from argparse import Namespace

import pandas as pd

from bayesnoise._util import checks
from bayesnoise._util.files import replacing
from bayesnoise._util.warnings import warn
from bayesnoise.design.columns import listing
from bayesnoise.fitting.registry import COMPARED
from bayesnoise.reporting.spreadsheet import write_csv
from bayesnoise.results.fit import fitted_of
from bayesnoise.results.storage import load
from bayesnoise.results.summary import facts

from .inputs import model_and_rows, rows_to_predict
from .outputs import check_outputs, with_folder

_MANY_ROWS = 2_000  # beyond which the samplers take many minutes over all the folds
_KEY = (
    "log_density is the mean over held-out rows, and higher is better. diff is the gap to the best method. "
    "coverage90 should be near 0.9. seconds is one fit."
)


def compare(arguments: Namespace) -> None:
    from bayesnoise.comparison import cross_validation
    from bayesnoise.reporting.pages import report

    table, page = arguments.out / "table.csv", arguments.out / "report.html"
    check_outputs([table, page], [arguments.file])
    model, data = model_and_rows(arguments)
    if arguments.methods is COMPARED and len(data) > _MANY_ROWS:
        warn([f"gibbs and nuts are slow on {len(data):,} rows; --methods ml,type2,laplace leaves them out."])
    result = cross_validation.compare(
        model,
        data,
        methods=arguments.methods,
        folds=arguments.folds,
        n_jobs=arguments.jobs,
        **_sampling(arguments),
    )
    if result.table["log_density"].isna().all():
        raise ValueError("No method could be scored, so nothing was written; the warnings above say why.")
    try:
        with replacing(with_folder(table)) as path:
            write_csv(result.table, path)
        report(result, page)
    finally:  # Last, so that a closed pipe loses no file; and always, so that a full disk loses no result.
        rows = f"{len(result.scores):,} rows of {arguments.file or 'mcycle'}, in {arguments.folds} folds"
        heading = _fields({"mean": model.formula, "noise": model.noise, "data": rows})
        paragraphs = [textwrap.fill(each, 100) for each in (_KEY, result.verdict)]
        print(heading, _grid(result.table), *paragraphs, sep="\n\n")
    print(f"\nWrote {table} and {page}")


def fit(arguments: Namespace) -> None:
    check_outputs([arguments.out], [arguments.file])
    model, data = model_and_rows(arguments)
    fitted = model.fit(data, arguments.method, **_sampling(arguments))
    fitted.save(with_folder(arguments.out))
    print(_fields(facts(fitted_of(fitted))), f"Wrote {arguments.out}", sep="\n\n")


def predict(arguments: Namespace) -> None:
    level = checks.probability("--level", arguments.level)
    check_outputs([arguments.out] if arguments.out else [], [arguments.fit, arguments.file], stream=True)
    fitted = fitted_of(load(arguments.fit))
    data = rows_to_predict(arguments, fitted)
    frame = fitted.predict(fitted.layout.read(data)).to_frame(level)
    _announce(frame["extrapolated"], "lie outside the training data and are extrapolated")
    lacking = [column.name for column in fitted.layout.inputs if data[column.name].isna().any()]
    _announce(frame["mean"].isna(), f"lack a value in {listing(lacking)}, and have empty predictions")
    if arguments.inputs:
        frame = data[[column.name for column in fitted.layout.inputs]].join(frame, lsuffix=" (input)")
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


def _announce(rows: pd.Series, what: str) -> None:
    if rows.any():
        warn([f"{rows.sum():,} of {len(rows):,} rows {what}; the first is line {rows.idxmax()}."])


def _fields(fields: dict[str, str]) -> str:
    width = max(map(len, fields)) + 2
    return "\n".join(f"{name:<{width}}{text}" for name, text in fields.items())


def _grid(table: pd.DataFrame) -> str:
    """Three decimals, so that the points line up, but no long run of digits for a disastrous score."""
    return table.reset_index().to_string(
        index=False,
        na_rep="-",
        float_format=lambda value: f"{value:.3f}" if abs(value) < 1e4 else f"{value:.2e}",
    )
