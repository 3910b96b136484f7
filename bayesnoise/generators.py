"""Simulated regression problems with a known truth, for `study` and for `compare(truth=)`.

Attributes:
    bishop_qazaz: Mean sin x, variance 0.05 + 0.05x², x ~ Normal(0, 1), 10 rows. Reconstructed: Bishop and
        Qazaz (1996) print no generator, so this one is read off their figure.
    goldberg: Goldberg, Williams and Bishop (1998): mean 2 sin 2πx, sd 0.5 + x, x in [0, 1], 100 rows.
    yuan_wahba: Yuan and Wahba (2004): mean 2(exp(−30(x − 0.25)²) + sin πx²) − 2, sd exp(sin 2πx),
        x in [0, 1], 200 rows.
    williams: Williams (1996): mean sin 2.5x · sin 1.5x, sd 0.01 + 0.25(1 − sin 2.5x)², x in [0, π], 200 rows.
    skewed: Log-normal: log y has the mean sin 2πx and the sd 0.5. x in [0, 1], 200 rows.
    heavy_tailed: The mean and sd of `goldberg`, with Student-t noise of 3 degrees of freedom, 200 rows.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ._util import checks, seeds

__all__ = ["Generator", "bishop_qazaz", "goldberg", "heavy_tailed", "skewed", "williams", "yuan_wahba"]

Curve = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, repr=False)
class Generator:
    """A problem with one input: y = mean(x) + sd(x) × noise, where the noise has mean 0 and sd 1.

    Attributes:
        name: A label for tables and plots.
        mean: The true mean, as a function of an array of x.
        sd: The true standard deviation of the noise, likewise.
        n: The usual number of rows.
        lo: The lower end of the range of x, over which `study` traces its curves.
        hi: The upper end.
        inputs: Draws x, given a NumPy generator and a count. By default x is uniform from `lo` to `hi`.
        shape: The noise's shape, as a frozen distribution such as `scipy.stats.t(4)`. Its own mean and sd
            are taken out. By default the noise is Gaussian.
        limits: The least and the greatest y that can be read. Any other is censored there, as the column
            `censored` says.
    """

    name: str
    _: KW_ONLY
    mean: Curve
    sd: Curve
    n: int = 100
    lo: float = 0.0
    hi: float = 1.0
    inputs: Callable[[np.random.Generator, int], np.ndarray] | None = None
    shape: Any = None
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.mean) or not callable(self.sd):
            raise TypeError("mean and sd are functions of an array of x, such as lambda x: 0.5 + x.")
        if not -np.inf < self.lo < self.hi < np.inf:
            raise ValueError(f"lo is {self.lo} and hi is {self.hi}; give finite numbers with lo below hi.")
        checks.whole_number("n", self.n, 1)
        if self.shape is not None and not isinstance(getattr(self.shape, "dist", None), stats.rv_continuous):
            raise TypeError(
                "shape is a continuous distribution with its parameters, such as scipy.stats.t(4)."
            )
        if self.shape is not None and not np.isfinite(self.shape.std()):
            raise ValueError("shape needs a finite sd; a Student-t has one above 2 degrees of freedom.")
        if self.limits is not None and not (
            np.shape(self.limits) == (2,) and self.limits[0] < self.limits[1]
        ):
            raise ValueError(
                f"limits is {self.limits!r}; give a lower and an upper one, such as (0.5, np.inf)."
            )

    def sample(self, n: int | None = None, *, seed: seeds.Seed = 0) -> pd.DataFrame:
        """Draw `n` rows, by default the usual number, as `x`, `y` and, with `limits`, `censored`."""
        n = checks.whole_number("n", self.n if n is None else n, 1)
        rng = seeds.generator(seed)
        x = rng.uniform(self.lo, self.hi, n) if self.inputs is None else self.inputs(rng, n)
        shape = self.shape or stats.norm
        noise = (shape.rvs(size=n, random_state=rng) - shape.mean()) / shape.std()
        y = self.mean(x) + self.sd(x) * noise
        if self.limits is None:
            return pd.DataFrame({"x": x, "y": y})
        read = np.clip(y, *self.limits)
        return pd.DataFrame({"x": x, "y": read, "censored": np.sign(y - read).astype(int)})

    def __repr__(self) -> str:
        return f"<Generator {self.name!r}: {self.n:,} rows, x from {self.lo:.4g} to {self.hi:.4g}>"


bishop_qazaz = Generator(
    "Bishop and Qazaz 1996 (reconstructed)",
    mean=np.sin,
    sd=lambda x: np.sqrt(0.05 + 0.05 * x**2),
    n=10,
    lo=-3.0,
    hi=3.0,
    inputs=lambda rng, n: rng.standard_normal(n),
)
goldberg = Generator("Goldberg et al. 1998", mean=lambda x: 2 * np.sin(2 * np.pi * x), sd=lambda x: 0.5 + x)
yuan_wahba = Generator(
    "Yuan and Wahba 2004",
    mean=lambda x: 2 * (np.exp(-30 * (x - 0.25) ** 2) + np.sin(np.pi * x**2)) - 2,
    sd=lambda x: np.exp(np.sin(2 * np.pi * x)),
    n=200,
)
williams = Generator(
    "Williams 1996",
    mean=lambda x: np.sin(2.5 * x) * np.sin(1.5 * x),
    sd=lambda x: 0.01 + 0.25 * (1 - np.sin(2.5 * x)) ** 2,
    n=200,
    hi=np.pi,
)
_LOG_NORMAL = stats.lognorm(0.5)
skewed = Generator(
    "Log-normal noise",
    mean=lambda x: np.exp(np.sin(2 * np.pi * x)) * _LOG_NORMAL.mean(),
    sd=lambda x: np.exp(np.sin(2 * np.pi * x)) * _LOG_NORMAL.std(),
    n=200,
    shape=_LOG_NORMAL,
)
heavy_tailed = replace(goldberg, name="Student-t noise", n=200, shape=stats.t(3))
