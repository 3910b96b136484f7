"""Colours, and the labelling that keeps users' text as text."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from types import MappingProxyType
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from bayesnoise._util import checks
from bayesnoise.fitting.registry import METHODS, OWN_DRAWS, method_of

METHOD_COLOURS: Mapping[str, str] = MappingProxyType(
    {name: method_of(name).colour for name in (*METHODS, OWN_DRAWS)}
)
"""Each method's colour in every plot, from the colour-blind-safe palette of Okabe and Ito."""

INK, GREY, CHANCE, SHADE = "#222222", "#666666", "#D5D9DD", "#ECECEC"
PALETTE = (*(METHOD_COLOURS[name] for name in ("laplace", "ml", "gibbs", "nuts", "type2", "draws")), INK)
# Dashes tell apart curves that lie on top of each other, and survive printing in grey.
DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5)))
_LINEAR_RATIO = 100  # noise curves that span more than this get a logarithmic axis
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
Legend = dict[str, Any]  # label -> artist


def colour_of(method: str) -> str:
    return method_of(method).colour


def colours_of(methods: Mapping[str, str]) -> dict[str, str]:
    """A colour for each named fit: its method's, unless two fits share a method."""
    if len(set(methods.values())) == len(methods):
        return {name: colour_of(method) for name, method in methods.items()}
    return dict(zip(methods, cycle(PALETTE)))


def short(text: str, most: int = 48) -> str:
    """Return the text as one printable line, with its middle left out if it is too long for a label."""
    line = "".join(char if char.isprintable() else " " for char in text)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-(most // 2 - 1) :]}"


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def median_and_ends(level: float) -> np.ndarray:
    """The probabilities of a curve and of the two edges of its band."""
    return (1 + checks.probability("level", level) * np.array([0, -1, 1])) / 2


def label(ax: Axes, *, title: str = "", x: str = "", y: str = "") -> None:
    if title:
        ax.set_title(short(title), fontsize=11, **LITERAL)
    if x:
        ax.set_xlabel(short(x, 56), **LITERAL)
    if y:
        ax.set_ylabel("\n".join(textwrap.wrap(short(y, 64), 34)), **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)


def footnote(ax: Axes, sentences: Iterable[str]) -> None:
    if text := short(" ".join(filter(None, sentences)), 300):
        place: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "va": "top"}
        lines = "\n".join(textwrap.wrap(text, 64))
        ax.annotate(lines, (0.5, 0), (0, -4), ha="center", fontsize=8.5, color=GREY, **place, **LITERAL)


def legend(ax: Axes, entries: Legend, *, least_rows: int = 1) -> None:
    """Draw a legend across the top of the panel, in room made for it above what is drawn."""
    if not entries:
        return
    names = [short(name, 40) for name in entries]
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    columns = _columns_that_fit(names, width)
    spacing: dict[str, Any] = {
        "columnspacing": 1,
        "handletextpad": 0.5,
        "borderaxespad": 0,
        "labelspacing": 0.3,
    }
    # Matplotlib drops a label that starts with an underscore, so the names go in afterwards.
    box = ax.legend(
        entries.values(),
        ["-"] * len(names),
        loc="upper center",
        ncols=columns,
        fontsize=9,
        facecolor=ax.get_facecolor(),
        edgecolor="none",
        **spacing,
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
    share = min((13 * max(math.ceil(len(names) / columns), least_rows) + 6) / height, 0.45)
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(*scale.inverted().transform(np.array([bottom, bottom + (top - bottom) / (1 - share)])))


def percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: percent(value)))


def log_ticks(axis: Axis) -> None:
    """Mark a logarithmic axis with plain numbers, as many as its span has room for."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 0.9:
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.6 else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def noise_axis(ax: Axes, medians: np.ndarray) -> None:
    """Set the y axis of a noise panel by the medians, as an interval can be enormous where no rows lie."""
    if not (medians := medians[np.isfinite(medians)]).size:
        return
    lo, hi = medians.min(), medians.max()
    if lo > 0 and hi > _LINEAR_RATIO * lo:
        ax.set_yscale("log")
        ax.set_ylim(lo / 2, hi * 2)
        log_ticks(ax.yaxis)
    else:
        ax.set_ylim(0, min(1.03 * ax.dataLim.y1, 2 * hi))


def name_ticks(ax: Axes, names: Sequence[str], most: int = 20) -> None:
    """Name the positions 0, 1, ... on the x axis, or evenly spaced ones of many."""
    shown = range(0, len(names), math.ceil(len(names) / most))
    labels = [short(names[i], 36) for i in shown]
    look: dict[str, Any] = {}
    if len(labels) * (max(map(len, labels)) + 1) > 46:
        look["fontsize"] = 8.5
        wrapped = [textwrap.wrap(each, 58 // len(labels) - 1, break_long_words=False) for each in labels]
        if all(len(lines) <= 3 and len(line) < 58 / len(labels) for lines in wrapped for line in lines):
            labels = ["\n".join(lines) for lines in wrapped]
        else:
            labels = [short(each, 18) for each in labels]
            look |= {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(shown, labels, **look, **LITERAL)
    margin = max(0.5, len(names) / 50)
    ax.set_xlim(-margin, len(names) - 1 + margin)


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str = INK) -> Any:
    """Draw rows as dots, fainter and smaller as there are more."""
    size = np.interp(len(x), [100, 2000], [3.5, 2])
    alpha = np.interp(len(x), [100, 2000], [0.6, 0.3])
    return ax.plot(x, y, "o", ms=size, mew=0, color=colour, alpha=alpha, rasterized=len(x) > 500)[0]


def rows(ax: Axes, x: np.ndarray, y: np.ndarray, sides: np.ndarray, colour: str = INK, **look: Any) -> Legend:
    """Draw rows as dots, and censored ones as triangles that point to where the truth lies."""
    entries = {}
    dots(ax, x[sides == 0], y[sides == 0], colour).set(**look)
    for side, marker, name in ((-1, "v", "at most"), (1, "^", "at least")):
        if (chosen := sides == side).any():
            entries[name] = dots(ax, x[chosen], y[chosen], colour)
            entries[name].set(marker=marker, markersize=4.5, mew=0.7, mfc="none", alpha=0.7)
    return entries


def _columns_that_fit(names: list[str], points: float) -> int:
    for columns in range(len(names), 1, -1):
        if sum(38 + 4.6 * max(map(len, part)) for part in np.array_split(names, columns)) <= points:
            return columns
    return 1
