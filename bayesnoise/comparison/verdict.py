"""What a table of scores says in words: which entry to use, and why."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.findings import Finding
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.registry import method_of

from .names import Name, spoken

NEGLIGIBLE = 0.01  # nats a row: a density that is 1% higher
_SAME_NOISE = 1.05  # a ratio of two sds
_MOST_INPUTS = 3  # that say where a row lies

Reading = Literal["clear", "negligible", "slight", "outliers", "chance"]
_READINGS: dict[Reading, str] = {
    "clear": "a clear gap",
    "negligible": "too small a gap to matter",
    "slight": "a real gap, though probably too small to matter",
    "outliers": "because it predicts a few rows very badly",
    "chance": "which chance could explain, so that gap is unresolved",
}


class Cost(NamedTuple):
    """A key that sorts the simplest and cheapest entry first.

    It uses no timings, which would change the advice from run to run.
    """

    parameters: float = np.inf
    method: int = 0

    @classmethod
    def of(cls, layout: Layout, method: str) -> "Cost":
        return cls(layout.width + len(layout.law.parameters), method_of(method).preference)


class Standing(NamedTuple):
    """An entry's score, and its gap to the best."""

    name: Name
    score: float
    gap: float
    error: float
    reading: Reading


class Verdict(NamedTuple):
    choice: Name | None  # the entry to use
    findings: list[Finding]  # the advice comes first


def verdict(
    table: pd.DataFrame, reach: float, costs: Mapping[Name, Cost], doubts: Mapping[Name, str]
) -> Verdict:
    """Choose the entry to use from a table of scores, and give the reasons.

    Chance explains a gap of `reach` standard errors. `doubts` says why a score is not to be relied on.
    """
    ranked, scores = _standings(table, reach), table["log_density"]
    problems = [
        Finding("failure", "problem", f"{spoken(name)} {_failure(score)}.")
        for name, score in scores[~np.isfinite(scores)].items()
    ]
    problems += [unreliable(name, why) for name, why in doubts.items() if np.isfinite(scores[name])]
    if not ranked:
        return Verdict(None, problems)
    level = [each for each in ranked if each.reading in ("negligible", "slight", "chance")]
    choice = min(level, key=lambda each: (each.name in doubts, costs.get(each.name, Cost())))
    advice = _advice(ranked, level, choice, of_methods=table.index.name == "method")
    is_tie = len(level) > 2  # then the advice speaks for all those entries, and the table has their gaps
    reasons = [f"{spoken(ranked[0].name)} scores highest, with {_score(ranked[0])}."] * (len(level) == 2)
    reasons += [
        f"{spoken(each.name)} trails by {each.gap:.2g} ± {each.error:.2g}, {_READINGS[each.reading]}."
        for each in ranked[1:]
        if not (is_tie and each in level)
    ]
    notes = [Finding("advice", "note", advice), *(Finding("ranking", "note", each) for each in reasons)]
    return Verdict(choice.name, notes + problems)


def unreliable(name: Name, why: str) -> Finding:
    return Finding("unreliable", "problem", f"The score of {spoken(name)} is unreliable: {why}.")


def noise_differences(variances: Mapping[Name, np.ndarray], choice: Name, layout: Layout) -> list[Finding]:
    """Say where another entry's noise differs most from that of `choice`, among the layout's rows."""
    with np.errstate(invalid="ignore", divide="ignore"):  # a Student-t's variance can be infinite
        logs = {
            name: np.log(each / variances[choice]) / 2 for name, each in variances.items() if name != choice
        }
    if not (logs := {name: each for name, each in logs.items() if np.isfinite(each).all()}):
        return []
    name = max(logs, key=lambda each: np.abs(logs[each]).max())
    sizes = np.abs(logs[name])
    row = int(sizes.argmax())
    if sizes[row] < np.log(_SAME_NOISE):
        text = f"The estimates of the noise's sd agree to within {_SAME_NOISE - 1:.0%} at every row."
    else:
        text = (
            f"The noise differs most at {_place(layout, row)}, where the sd of "
            f"{spoken(name)} is {np.exp(logs[name][row]):.3g} times that of {spoken(choice)}."
        )
    return [Finding("noise", "note", text)]


def _standings(table: pd.DataFrame, reach: float) -> list[Standing]:
    """Return the standing of each entry that has a finite score, best first."""
    ranked = table[np.isfinite(table["log_density"])].sort_values(
        "log_density", ascending=False, kind="stable"
    )
    found: list[Standing] = []
    for name, line in ranked.iterrows():
        gap, error = abs(line["diff"]), line["diff_se"]
        reading: Reading = "chance"
        if not found or gap + reach * error < NEGLIGIBLE:
            reading = "negligible"
        elif gap > reach * error:
            reading = "clear" if gap >= NEGLIGIBLE else "slight"
        elif gap > 0.1 and line["worst"] < ranked["worst"].iloc[0] - 10:
            reading = "outliers"
        found.append(Standing(name, line["log_density"], gap, error, reading))
    return found


def _advice(ranked: list[Standing], level: list[Standing], choice: Standing, *, of_methods: bool) -> str:
    best, use = ranked[0], choice.name if of_methods else spoken(choice.name)
    score = _score(best)
    if len(ranked) == 1:
        return f"{spoken(best.name)} has {score}."
    if all(each.reading == "clear" for each in ranked[1:]):
        return f"{spoken(best.name)} predicts held-out rows best, with {score}; use {use}."
    if len(level) == 1:
        return f"{spoken(best.name)} scores highest, with {score}, and is the safest; use {use}."
    # The claim covers every entry that it names, so the least settled of their gaps words it.
    readings = {each.reading for each in level}
    if "chance" in readings:
        difference = "that these rows can show"
    else:
        difference = "that is likely to matter" if "slight" in readings else "worth having"
    *others, last = (spoken(each.name) for each in level)
    among = "" if len(level) == len(ranked) else f" between {', '.join(others)} and {last}"
    return f"No difference {difference}{among}; use {use}."


def _score(entry: Standing) -> str:
    return f"a log density of {entry.score:.4g} a row"


def _failure(score: float) -> str:
    return "failed, and has no score" if np.isnan(score) else "takes some held-out targets to be impossible"


def _place(layout: Layout, row: int) -> str:
    """Describe a row by its inputs, as in "age = 3, site = north", or else by its label."""
    columns = layout.inputs
    if not 0 < len(columns) <= _MOST_INPUTS or any(each.kind == "matrix" for each in columns):
        return f"{layout.index.name or 'row'} {layout.index[row]}"
    values = {each.name: each.decode(layout.table.values[each.name][[row]])[0] for each in columns}
    return ", ".join(
        f"{name} = {value:.5g}" if isinstance(value, float) else f"{name} = {value}".removesuffix(" 00:00:00")
        for name, value in values.items()
    )
