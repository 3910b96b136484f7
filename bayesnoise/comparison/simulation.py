"""`study`: the same fits on many simulated sets, against the truth that made them."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesnoise._util import checks
from bayesnoise._util.parallel import Failure, Workers, seed_for
from bayesnoise._util.seeds import Seed, as_integer
from bayesnoise._util.warnings import warn
from bayesnoise.design import limits
from bayesnoise.design.data.table import read_table
from bayesnoise.design.layout.building import read_training
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.methods import Options
from bayesnoise.generators import Generator
from bayesnoise.model import Model, fold_layout, spec_of, widest_spec
from bayesnoise.results.fitted import Fitted

from .scores import as_text, roughness, score
from .trials import check_model, method_options, timed_fit, trouble
from .truth import TruthEstimate, errors
from .verdict import unreliable

_TEST_ROWS = 990  # the fewest that test a fit: the paper's 99 other sets of 10
_GRID = 61  # points of each curve
_PROBES = 100  # test inputs at which a fit is set against the truth

_SCORES = ("log_density", "coverage90", "plug_in", "crps")  # the first fields of Scores
_COLUMNS = ("x", "y", "censored")  # of a generator's rows
_AGAINST_TRUTH = ("mean_error", "noise_bias", "noise_error", "mean_coverage90", "noise_coverage90")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `study` found. A column that ends in `_se` is the Monte Carlo error of the one before it.

    A fit's noise variance is its posterior median. `noise_bias` is the mean of ln(estimate / truth), and
    `noise_error` its root mean square. `coverage90` is how often the 90% interval holds a new target;
    `mean_coverage90` and `noise_coverage90` are the same for the true mean and the true noise variance, and
    are NaN where a method gives no such interval. A method that failed on any run has NaN averages.

    Attributes:
        table: One row a method. `log_density`, `median` and `worst` are over the runs' test scores. Then come
            the paper's `plug_in` score, the coverages, `mean_error` (root mean square), the noise's bias and
            error, the `seconds` of one fit, `failed_runs` and `crps`.
        curves: Indexed by method and x: `true_mean`, `true_noise_variance`, the `mean` and `noise_variance`
            averaged over the runs, `median_noise_variance` over the runs, bias, error and the coverages.
        runs: Indexed by method and run: the figures that `table` averages, and whether the fit `converged`.
        generator: The truth.
        n: The rows of each set.
        warnings: Sentences on failures, convergence and rough scores. Each was also raised as a `FitWarning`.
    """

    table: pd.DataFrame
    curves: pd.DataFrame
    runs: pd.DataFrame
    generator: Generator
    n: int
    warnings: tuple[str, ...]
    _model: Model
    _settings: Mapping[str, Any]

    def __repr__(self) -> str:
        title = f"{self.generator.name}: {len(self.runs) // len(self.table):,} sets of {self.n:,} rows"
        return f"{title}\n\n{as_text(self.table.T, *self.warnings)}"


class CurvePoints(NamedTuple):
    """A fit's mean, noise variance and 90% coverages at some inputs.

    A coverage is 0 or 1, or for a new target the true chance of the interval.
    """

    mean: np.ndarray
    noise_variance: np.ndarray
    coverage90: np.ndarray
    mean_coverage90: np.ndarray
    noise_coverage90: np.ndarray

    @classmethod
    def of(cls, fit: Fitted, x: np.ndarray, true: TruthEstimate, shape: Any) -> "CurvePoints":
        prediction = fit.predict(fit.layout.read({"x": x}))
        lower, median, upper = prediction.noise_quantile([0.05, 0.5, 0.95])
        ends = (np.array(prediction.interval(0.9)) - true.mean) / np.sqrt(true.noise_variance)
        chance = shape.cdf(shape.mean() + shape.std() * ends)
        holds_mean = _holds(*prediction.mean_interval(0.9), true.mean)
        holds_noise = _holds(lower, upper, true.noise_variance)
        return cls(prediction.mean, median, chance[1] - chance[0], holds_mean, holds_noise)


class Exam(NamedTuple):
    """What the fits of one set are measured on."""

    rows: np.ndarray  # of the other sets
    x: np.ndarray  # the grid, and then the probes
    true: TruthEstimate  # at those x
    shape: Any  # of the true noise


class StudyRun(NamedTuple):
    """The results of one method on one simulated set."""

    scores: np.ndarray  # (_SCORES, test sets)
    against_truth: np.ndarray  # (_AGAINST_TRUTH,)
    curves: np.ndarray  # (the fields of CurvePoints, grid)
    seconds: float
    converged: bool
    rough_rows: int = 0

    @classmethod
    def unknown(cls, test_sets: int) -> "StudyRun":
        shapes = (len(_SCORES), test_sets), (len(_AGAINST_TRUTH),), (len(CurvePoints._fields), _GRID)
        scores, against_truth, curves = (np.full(shape, np.nan) for shape in shapes)
        return cls(scores, against_truth, curves, np.nan, False)


def study(
    model: Model,
    generator: Generator,
    *,
    methods: Iterable[str] = ("ml", "type2", "laplace", "gibbs"),
    n: int | None = None,
    repeats: int = 100,
    seed: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
) -> Study:
    """Fit a model to many simulated sets by several methods, and measure each against the truth.

    Each fit is tested on as many of the other sets as make up 990 rows, and more sets are drawn if there are
    too few. With 100 sets of 10 rows that is the protocol of Bishop and Qazaz. No run is ever dropped.

    Args:
        model: A model of `y` on `x`. One from `Model.auto` chooses its terms again on each set.
        generator: One from `bn.generators`, or a `Generator` of your own.
        methods: Any of `"ml"`, `"type2"`, `"laplace"`, `"gibbs"` and `"nuts"`. All see the same sets.
        n: The rows of each set; by default, the generator's usual number.
        repeats: The number of sets to fit.
        seed: Fixes the sets and all draws.
        n_jobs: As in `compare`.
        progress: As in `compare`.
        draws: As in `Model.fit`.
        tune: As in `Model.fit`.
        chains: As in `Model.fit`.
    """
    _check_problem(model, generator)
    n = checks.whole_number("n", generator.n if n is None else n, limits.MIN_ROWS)
    repeats, seed = checks.whole_number("repeats", repeats, 2), as_integer(seed)
    options = method_options([spec_of(model)], methods, seed, draws, tune, chains)
    grid = np.linspace(generator.lo, generator.hi, _GRID)
    count = math.ceil(_TEST_ROWS / n)
    true = TruthEstimate.true(generator, grid)
    tested_on = (np.arange(repeats)[:, None] + np.arange(1, count + 1)) % max(repeats, count + 1)

    @functools.lru_cache(count + 1)
    def draw(number: int) -> np.ndarray:
        return generator.sample(n, seed=seed_for(seed, "set", number)).to_numpy()

    def tasks() -> Iterator[tuple[Any, ...]]:
        for number, others in enumerate(tested_on.tolist()):
            data, test = draw(number), np.vstack([draw(other) for other in others])
            x = np.concatenate([grid, test[:_PROBES, 0]])
            seeded = [replace(each, seed=seed_for(seed, "run", number)) for each in options]
            exam = Exam(test, x, TruthEstimate.true(generator, x), generator.shape or stats.norm)
            yield model, seeded, data, exam

    found = Workers(n_jobs, progress).run("simulating", _one_set, tasks(), repeats)
    lines, curves, runs, sentences = {}, {}, {}, []
    for each, tries in zip(options, zip(*found, strict=True), strict=True):
        method, failures = each.method, [run for run in tries if isinstance(run, Failure)]
        whole = [StudyRun.unknown(count) if isinstance(run, Failure) else run for run in tries]
        runs[method] = _runs(whole)
        with np.errstate(invalid="ignore", over="ignore"):
            lines[method] = _line(whole, runs[method], tested_on, len(failures))
            curves[method] = _curves(whole, grid, true)
        unconverged = sum(not run.converged for run in whole) - len(failures)
        sentences += trouble(method, method, failures, unconverged, repeats, "runs")
        sentences += [unreliable(method, why).text for why in roughness(sum(run.rough_rows for run in whole))]
    warn(sentences)
    return Study(
        pd.DataFrame.from_dict(lines, orient="index").rename_axis("method"),
        pd.concat(curves, names=["method"]),
        pd.concat(runs, names=["method"]),
        generator,
        n,
        tuple(sentences),
        model,
        {"n": n, "repeats": repeats, "seed": seed, "draws": draws, "tune": tune, "chains": chains},
    )


def _check_problem(model: Model, generator: Generator) -> None:
    check_model(model)
    if not isinstance(generator, Generator):
        raise TypeError(
            f"generator is a {type(generator).__name__}; pass one such as bn.generators.goldberg, or make a "
            "bn.generators.Generator."
        )
    spec, censors = widest_spec(model), generator.limits is not None
    if spec.target != "y" or not set(spec.kinds) - {spec.censored} <= {"x", "y"}:
        raise ValueError("A generator's columns are x and y; write the model in them, as in 'y ~ s(x)'.")
    if spec.censored and not (censors and spec.censored == "censored"):
        raise ValueError("A model with censoring needs a generator with limits=, and censored='censored'.")


def _one_set(model: Model, options: list[Options], data: np.ndarray, exam: Exam) -> list[StudyRun | Failure]:
    try:
        layout = fold_layout(model, read_training(widest_spec(model), _named(data), missing="raise"))
    except ValueError as error:
        return [Failure.of(error)] * len(options)
    return [_run(layout, each, exam) for each in options]


def _run(layout: Layout, options: Options, exam: Exam) -> StudyRun | Failure:
    try:
        fit, seconds = timed_fit(layout, options)
        scores = score(fit, read_table(_named(exam.rows), layout.columns.values()), layout.law.bounds)
        points = np.array(CurvePoints.of(fit, exam.x, exam.true, exam.shape))
    except Exception as error:
        return Failure.of(error)
    probed = CurvePoints(*points[:, _GRID:])
    true = TruthEstimate(*np.array(exam.true)[:, _GRID:])
    figures = errors(TruthEstimate(probed.mean, probed.noise_variance), true)
    figures |= {name: getattr(probed, name).mean() for name in ("mean_coverage90", "noise_coverage90")}
    return StudyRun(
        np.reshape(scores[: len(_SCORES)], (len(_SCORES), -1, len(layout))).mean(axis=2),
        np.array([figures[name] for name in _AGAINST_TRUTH]),
        points[:, :_GRID],
        seconds,
        fit.converged,
        scores.rough_rows,
    )


def _named(rows: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(_COLUMNS, rows.T, strict=False))


def _holds(lower: np.ndarray, upper: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(lower), np.nan, (lower <= true) & (true <= upper))


def _runs(runs: Sequence[StudyRun]) -> pd.DataFrame:
    lines = [[*run.scores.mean(axis=1), *run.against_truth, run.seconds, run.converged] for run in runs]
    frame = pd.DataFrame(lines, columns=[*_SCORES, *_AGAINST_TRUTH, "seconds", "converged"])
    return frame.drop(columns="crps").join(frame["crps"]).rename_axis("run")


def _line(
    runs: Sequence[StudyRun], frame: pd.DataFrame, tested_on: np.ndarray, failures: int
) -> dict[str, Any]:
    scores = dict(zip(_SCORES, np.stack([run.scores for run in runs], axis=1), strict=True))
    by_run = frame["log_density"].to_numpy()

    def shared(name: str) -> dict[str, float]:
        return {name: scores[name].mean(), f"{name}_se": shared_error(scores[name], tested_on)}

    line = shared("log_density") | {"median": np.median(by_run), "worst": by_run.min()}
    line |= shared("plug_in") | shared("coverage90")
    for name in _AGAINST_TRUTH:
        line |= _average(name, frame[name].to_numpy())
    return line | {"seconds": frame["seconds"].median(), "failed_runs": failures} | shared("crps")


def shared_error(scores: np.ndarray, tested_on: np.ndarray) -> float:
    """The standard error of the mean of (runs, test sets) scores, where run i trained on set i.

    The runs are not independent, because they share test sets. So each set is charged with the deviations of
    all the scores that it had a part in, and a score's own square, which two sets count, is taken off once.
    """
    runs, deviations = len(scores), (scores - scores.mean()) / scores.size
    by_run = deviations.sum(axis=1)
    by_set = np.bincount(tested_on.ravel(), deviations.ravel(), minlength=runs)
    by_set[:runs] += by_run
    variance = np.maximum(by_set @ by_set - np.sum(deviations**2), by_run @ by_run)
    return float(np.sqrt(variance * runs / (runs - 1)))


def _curves(runs: Sequence[StudyRun], grid: np.ndarray, true: TruthEstimate) -> pd.DataFrame:
    found = CurvePoints(*np.stack([run.curves for run in runs], axis=1))
    log_ratio = np.log(found.noise_variance / true.noise_variance)
    columns = {"true_mean": true.mean, "true_noise_variance": true.noise_variance}
    columns |= _average("mean", found.mean) | _average("noise_variance", found.noise_variance)
    columns |= {"median_noise_variance": np.median(found.noise_variance, axis=0)}
    square, square_error = _average("square", log_ratio**2).values()
    columns |= _average("noise_bias", log_ratio)
    columns |= {"noise_error": np.sqrt(square), "noise_error_se": square_error / (2 * np.sqrt(square))}
    for name in ("coverage90", "mean_coverage90", "noise_coverage90"):
        columns |= _average(name, getattr(found, name))
    return pd.DataFrame(columns, pd.Index(grid, name="x"))


def _average(name: str, values: np.ndarray) -> dict[str, Any]:
    """Return the mean over the runs, which are the first axis, and its standard error."""
    return {name: values.mean(axis=0), f"{name}_se": values.std(axis=0, ddof=1) / np.sqrt(len(values))}
