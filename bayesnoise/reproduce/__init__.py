"""The experiments of the two sources behind the package, as figures and a table of scores."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from . import paper, tutorial

FILES = (
    "paper_figure_1.png",
    "tutorial_1_least_squares.png",
    "tutorial_2_posteriors.png",
    "tutorial_3_lines.png",
    "tutorial_4_predictions.png",
    "paper_figure_2.png",
    "paper_figure_2_posteriors.png",
    "paper_curves.csv",
    "paper_scores.csv",
)


def run(*, seed: int, repeats: int, n_jobs: int | None) -> Iterator[tuple[str, Figure | pd.DataFrame]]:
    """Yield each of `FILES` with its content, the quick ones first."""

    def contents() -> Iterator[Figure | pd.DataFrame]:
        yield paper.likelihoods(seed)
        cases = [tutorial.Case.simulate(n, seed) for n in tutorial.SIZES]
        for draw in (tutorial.least_squares, tutorial.posteriors, tutorial.lines, tutorial.predictions):
            yield draw(cases)
        found = paper.experiment(seed, repeats, n_jobs)
        yield paper.averages(found, ("ml", "type2"), "Figure 2 of Bishop and Qazaz (1996)")
        yield paper.averages(
            found, ("laplace", "gibbs", "nuts"), "Figure 2 again, averaging over the noise too"
        )
        yield paper.curves(found)
        yield paper.scores(found)

    return zip(FILES, contents(), strict=True)
