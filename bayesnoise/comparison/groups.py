"""One model, fitted separately to each group of rows: each sensor, product or site."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util import checks
from bayesnoise._util.parallel import Failure, Workers, seed_for
from bayesnoise._util.progress import progress_bar
from bayesnoise._util.seeds import Seed
from bayesnoise._util.warnings import warn
from bayesnoise.design.data.columns import Source, listing
from bayesnoise.design.data.kinds import doubts_on_kind, kind_of, level_label
from bayesnoise.design.data.table import read_table
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.layout.building import read_training
from bayesnoise.fitting.laying_out import lay_out
from bayesnoise.fitting.methods import Options, check_fittable
from bayesnoise.model import Model, spec_of
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted, fit_layout
from bayesnoise.results.summary import summarise

from .trials import check_model

Labels = tuple[str, ...]  # a group's values, spelt alike however they are stored


class Subset(NamedTuple):
    key: Any  # its value of `by`, or a tuple of them
    rows: np.ndarray


class GroupFit(NamedTuple):
    fit: Fitted
    noise_sd: float


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Mapping[Any, Fit]):
    """A mapping from each group to its `Fit`. `fit_groups` makes one. A group that failed is not in it.

    Attributes:
        table: One row for every group: its `rows` in the data, the geometric mean of its `noise_sd`,
            whether the fit `converged`, its number of `warnings`, and the reason for any `failure`.
        failures: That reason, by group.
        warnings: Sentences on failures and dropped rows. Each was also raised as a `FitWarning`.
    """

    table: pd.DataFrame
    failures: Mapping[Any, str]
    warnings: tuple[str, ...]
    _fits: Mapping[Any, Fitted]
    _keys: Mapping[Labels, Any]

    def predict(self, data: Any, *, level: float = 0.9) -> pd.DataFrame:
        """Predict each row by its own group's fit, as the columns of `Prediction.to_frame(level)`.

        The rows of a group that failed, or with no group, get NaN. An unknown group is an error.
        """
        checks.probability("level", level)
        by = list(self.table.index.names)
        some = next(iter(self._fits.values())).layout
        columns = _Columns(data, some.spec, by, with_target=False)
        groups, parts, failed = columns.groups(), [], []
        if unseen := [group.key for labels, group in groups.items() if labels not in self._keys]:
            raise ValueError(
                f"The training rows lack the group {unseen[0]!r}; the known groups are "
                f"{listing(self._keys.values())}. Drop those rows or refit with them."
            )
        with progress_bar("predicting groups", len(groups), None) as report:
            for labels, (key, rows) in groups.items():
                if (fit := self._fits.get(self._keys[labels])) is None:
                    failed.append(key)
                else:
                    parts.append(_predict(fit, key, columns.take(rows), level).set_axis(rows))
                report(1)
        if failed:
            warn([f"The rows of the groups whose fit failed are NaN: {listing(failed, most=5)}."])
        parts = parts or [
            next(iter(self._fits.values())).predict(some.table.take(np.arange(0))).to_frame(level)
        ]
        frame = pd.concat(parts).reindex(range(len(columns.index)))
        return frame.assign(extrapolated=frame["extrapolated"].eq(True)).set_axis(columns.index)

    def summary(self, level: float = 0.9, *, baseline: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Each group's `Fit.summary`, one below the other, indexed by group and parameter."""
        summaries = {key: summarise(fit, level, baseline) for key, fit in self._fits.items()}
        return pd.concat(summaries, names=list(self.table.index.names))

    def __getitem__(self, key: Any) -> Fit:
        if key in self.failures:
            raise KeyError(f"The fit of {key!r} failed: {self.failures[key]}")
        return Fit(self._fits[key])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        title = f"Fits of {len(self):,} of {len(self.table):,} groups"
        return "\n\n".join([title, repr(self.table), *self.warnings])


def fit_groups(
    model: Model,
    data: Any,
    by: str | Sequence[str],
    *,
    method: str = "laplace",
    seed: Seed = 0,
    weights: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
) -> GroupFits:
    """Fit the model to each group's rows alone. A group that fails is reported, and the rest go on.

    The groups share nothing but the formulas. To let them borrow from each other, fit one model with
    `s(x, by=group)`.

    Args:
        model: The model. One from `Model.auto` keeps the terms that it chose.
        data: The rows, as `Model.fit` takes them.
        by: The column that names each row's group. With a list of columns, the groups are tuples.
        method: As in `Model.fit`.
        seed: With a group's name it fixes that group's draws, whatever other groups there are.
        weights: As in `Model.fit`.
        missing: As in `Model.fit`. It also applies to rows with no group.
        n_jobs: As in `compare`.
        progress: As in `compare`.
        draws: As in `Model.fit`.
        tune: As in `Model.fit`.
        chains: As in `Model.fit`.

    Raises:
        ValueError: If no group at all can be fitted.
    """
    check_model(model)
    spec = spec_of(model)
    options = Options.checked(method, seed, draws, tune, chains)
    workers = Workers(n_jobs, progress)
    check_fittable(spec, method)
    checks.one_of("missing", missing, ("drop", "raise"))
    names: list[Any] = list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError("by is the name of the column of groups, or a list of such names.")
    columns = _Columns(data, spec, names, with_target=True)
    groups, counts = columns.groups(), read_table(data, (), weights).weights
    notes = _ungrouped(groups, len(columns.index), names, missing)

    def task(labels: Labels, rows: np.ndarray) -> tuple[Any, ...]:
        seeded = replace(options, seed=seed_for(options.seed, "group", *labels))
        return spec, columns.take(rows), None if counts is None else counts[rows], missing, seeded

    tasks = (task(labels, group.rows) for labels, group in groups.items())
    keys = {labels: group.key for labels, group in groups.items()}
    found = dict(zip(keys.values(), workers.run("fitting groups", _fit, tasks, len(groups)), strict=True))
    fits = {key: each.fit for key, each in found.items() if isinstance(each, GroupFit)}
    failures = {key: each.reason for key, each in found.items() if isinstance(each, Failure)}
    if not fits:
        key, reason = next(iter(failures.items()))
        raise ValueError(f"None of the {len(found):,} groups could be fitted. For {key!r}: {reason}")
    cautions = {key: fit.warnings[0] for key, fit in fits.items() if fit.warnings}
    notes += _count(failures, len(found), "failed")
    notes += _count(cautions, len(found), "have warnings of their own")
    warn(notes)
    lines = [_line(len(group.rows), found[group.key]) for group in groups.values()]
    table = pd.DataFrame(lines, pd.Index(list(found)).set_names(names))
    return GroupFits(table, failures, tuple(notes), fits, keys)


class _Columns:
    """The columns that the model uses, read once, so that a group costs only its own rows."""

    def __init__(self, data: Any, spec: Spec, by: list[str], *, with_target: bool) -> None:
        source = Source(data)
        kinds = spec.kinds if with_target else _kinds_to_predict(spec, source)
        self._by = [source.series(name) for name in by]
        self._values = {name: _column(source, name, kind) for name, kind in kinds.items()}
        self._has_matrix, self.index = "matrix" in kinds.values(), source.index
        if {len(each) for each in (*self._by, *self._values.values())} != {len(self.index)}:
            raise ValueError("The columns differ in length; give each one value per row.")

    def groups(self) -> dict[Labels, Subset]:
        """Return the groups in sorted order. A row with a missing value of `by` is in none."""
        frame = pd.DataFrame({i: each.array for i, each in enumerate(self._by)})
        groups: dict[Labels, Subset] = {}
        for values, part in frame.groupby(list(frame), observed=True):
            values = tuple(each.item() if isinstance(each, np.generic) else each for each in values)
            labels, rows = tuple(map(level_label, values)), part.index.to_numpy()
            key, earlier = groups.get(labels, (values if len(values) > 1 else values[0], rows[:0]))
            groups[labels] = Subset(key, np.union1d(earlier, rows))
        return groups

    def take(self, rows: np.ndarray) -> Any:
        values = {name: each[rows] for name, each in self._values.items()}
        return values if self._has_matrix else pd.DataFrame(values, self.index[rows])


def _kinds_to_predict(spec: Spec, source: Source) -> dict[str, str]:
    """Return the kind of each column that a prediction reads.

    Rows without a grouping's column are of a new level, unless the column is only misspelt.
    """
    spelt = {name.strip().casefold() for name in source.names}
    return {
        name: kind
        for name, kind in spec.kinds.items()
        if name not in (spec.target, spec.censored) and (kind != "group" or name.casefold() in spelt)
    }


def _column(source: Source, name: str, need: str) -> Any:
    if need == "matrix":
        return np.asarray(source.raw(name))
    series = source.series(name)
    # Codes such as "09" and "10" are labels in every group, though one group's may all pass for numbers.
    is_label = need == "any" and kind_of(series) == "text" and not doubts_on_kind(series, "text")
    return (series.astype("category") if is_label else series).array


def _ungrouped(groups: Mapping[Labels, Subset], total: int, by: list[str], missing: str) -> list[str]:
    if not groups:
        raise ValueError(f"No row has a value of {listing(by)}, so there are no groups to fit.")
    if not (lacking := total - sum(len(group.rows) for group in groups.values())):
        return []
    count = f"{lacking:,} of {total:,} rows"
    if missing == "raise":
        raise ValueError(
            f"{count} have missing values in {listing(by)}; fill them in or pass missing='drop'."
        )
    return [f"Dropped {count} with missing values in {listing(by)}."]


def _fit(spec: Spec, data: Any, weights: Any, missing: str, options: Options) -> GroupFit | Failure:
    try:
        fit = fit_layout(lay_out(spec, read_training(spec, data, weights, missing)), options)
        variance = fit.predict(fit.layout.table).noise_quantile(0.5)
    except Exception as error:
        return Failure.of(error)
    return GroupFit(fit, float(np.exp(np.average(np.log(variance), weights=fit.layout.weights) / 2)))


def _predict(fit: Fitted, key: Any, data: Any, level: float) -> pd.DataFrame:
    try:
        return fit.predict(fit.layout.read(data)).to_frame(level)
    except ValueError as error:
        raise ValueError(f"In the group {key!r}: {error}") from None


def _count(sentences: Mapping[Any, str], total: int, what: str) -> list[str]:
    """Return one sentence that counts the groups in `sentences` and quotes the first, or none if empty."""
    if not sentences:
        return []
    key, first = next(iter(sentences.items()))
    return [
        f"{len(sentences):,} of {total:,} groups {what}: {listing(sentences, most=5)}. For {key!r}: {first}"
    ]


def _line(rows: int, found: GroupFit | Failure) -> dict[str, Any]:
    if isinstance(found, Failure):
        return {"rows": rows, "noise_sd": np.nan, "converged": False, "warnings": 0, "failure": found.reason}
    health = {"converged": found.fit.converged, "warnings": len(found.fit.warnings)}
    return {"rows": rows, "noise_sd": found.noise_sd, **health, "failure": ""}
