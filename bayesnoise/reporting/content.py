"""What a report is made of, and the sections that reports of fits and of comparisons share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayesnoise._util.findings import Finding
from bayesnoise.design.layout.layout import Layout
from bayesnoise.plots.inputs import strongest, sway, variables_of
from bayesnoise.plots.panels import NotApplicable, Panel, named_fits
from bayesnoise.plots.parameters import approximation_panel
from bayesnoise.plots.sections import plottable_inputs
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from .markup import Grid
from .pictures import Picture

NOISE_TEXT = (
    "Noise is the scatter of single rows around the mean, shown as a standard deviation (sd). More data "
    "would not reduce it."
)
BAND_TEXT = (
    "The line is the mean. The light band should hold nine new rows in ten. The dark band is the part that "
    "comes from not knowing the mean exactly, which more data would narrow. Grey marks where there are "
    "no data."
)


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    pictures: Sequence[Picture] = ()
    table: Grid | None = None
    glossary: Mapping[str, str] = field(default_factory=dict)
    key: Mapping[str, str] = field(default_factory=dict)  # what the table's rows are
    folded: bool = False  # whether the table waits behind a click


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    verdict: str
    ok: bool
    findings: Sequence[Finding]
    sections: Sequence[Section]
    facts: Mapping[str, str]
    code: Sequence[str]


def pictures(panels: Iterable[Panel]) -> list[Picture]:
    return [Picture.of(panel) for panel in panels]


def tabulated(frame: pd.DataFrame, meanings: Mapping[str, str]) -> dict[str, Any]:
    """A section's table, with the meaning of each column that it shows."""
    table = Grid.of(frame)
    return {"table": table, "glossary": {name: meanings[name] for name in table.header if name in meanings}}


def optional(title: str, text: str, panels: Callable[[], Iterable[Panel]]) -> list[Section]:
    """A section of plots, or none where they have no meaning."""
    try:
        return [Section(title, text, pictures(panels()))]
    except NotApplicable:
        return []


def approximation_section(fits: Fitted | Mapping[str, Fit]) -> list[Section]:
    text = (
        "Dots are draws of two coefficients from the exact posterior, and the ellipses are the fast Laplace "
        "approximation. This is the pair on which the two differ most; their predictions can agree even so."
    )
    return optional("The fast approximation", text, lambda: [approximation_panel(fits)])


def leading_inputs(result: Any, side: str, most: int) -> Sequence[str | None]:
    """The inputs to draw along: the few that matter most to this side, or None for the plot's own choice."""
    fits = list(named_fits(result).values())
    names = plottable_inputs(fits, variables_of(fit.layout for fit in fits), side)
    sways: dict[str, float] = {}
    for fit in fits:
        sways |= {name: max(size, sways.get(name, 0)) for name, size in sway(fit, side).items()}
    return strongest([name for name in names if name in sways], sways, most) or [None]


def subject(layout: Layout) -> str:
    """Say what a model predicts, and from what, as in "cost from age and site"."""
    names = [column.name for column in layout.inputs]
    names = names if len(names) <= 6 else [*names[:5], f"{len(names) - 5} more inputs"]
    inputs = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return f"{layout.spec.target} from {inputs}" if inputs else layout.spec.target
