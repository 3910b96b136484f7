"""The methods, one record each. This file imports only the standard library, so that --help is instant."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    """All that the package knows of a method. Nothing else lists their names.

    Attributes:
        engine: As "module:function", imported on first use. It takes a `methods.Job`, and returns the
            posterior and the findings against its convergence.
        description: A sentence for the report.
        colour: Its colour in every plot.
        samples: Whether it runs chains.
        draws: The default number of draws that are kept from each chain, or made for an export.
        tune: By default, the warm-up of each chain.
        uses_pymc: Whether it takes PyMC priors.
        ignores: What its intervals leave out, for `diagnose` to say.
        narrow: The uncertainty below which `diagnose` trusts a fit that is too large to check by sampling.
        few_rows: With no more rows than this, its intervals get a warning.
        preference: Of methods that score alike, a comparison advises the lowest. The optimisers cost about
            the same, so those that allow for more uncertainty come first.
    """

    engine: str
    description: str
    colour: str
    samples: bool = False
    draws: int = 1000
    tune: int = 0
    uses_pymc: bool = False
    ignores: str = ""
    narrow: float = 0.07
    few_rows: int = 0
    preference: int = 4

    @property
    def remedy(self) -> str:
        """What to do when it does not converge."""
        return "Raise draws and tune." if self.samples else "Use fewer terms or a smaller k."


METHODS = {
    "ml": Method(
        "bayesnoise.fitting.methods:run_ml",
        "Maximum likelihood: one best curve, taken as certain. It tends to understate the noise.",
        "#D55E00",
        ignores="the uncertainty of the mean and of the noise, and gives intervals for neither",
        preference=2,
    ),
    "type2": Method(
        "bayesnoise.fitting.methods:run_type2",
        "Type-II MAP: allows for uncertainty in the mean, but takes the noise level as certain.",
        "#E69F00",
        ignores="the uncertainty of the noise, and gives no interval for it",
        narrow=0.09,
        preference=1,
    ),
    "laplace": Method(
        "bayesnoise.fitting.methods:run_laplace",
        "A fast approximation that allows for uncertainty in both the mean and the noise level.",
        "#0072B2",
        narrow=0.12,
        few_rows=8,
        preference=0,
    ),
    "gibbs": Method(
        "bayesnoise.fitting.methods:run_sampler",
        "Draws from the exact posterior, by Gibbs sampling.",
        "#009E73",
        samples=True,
        tune=300,
        preference=3,
    ),
    "nuts": Method(
        "bayesnoise.fitting.methods:run_sampler",
        "Draws from the exact posterior, by the No-U-Turn sampler.",
        "#CC79A7",
        samples=True,
        draws=750,
        tune=150,
        uses_pymc=True,
    ),
}
COMPARED = ("ml", "type2", "laplace", "gibbs", "nuts")  # by default
OWN_DRAWS = "draws"  # the method of a fit that came through from_draws, which can't be run here
_OWN_DRAWS = Method("", "Draws from the author's own PyMC model.", "#56B4E9")


def method_of(name: str) -> Method:
    """The record behind a fit's `method`."""
    return _OWN_DRAWS if name == OWN_DRAWS else METHODS[name]
