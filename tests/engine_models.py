"""Small models that combine the engine's features, and data for them."""

import numpy as np
import pandas as pd

import bayesnoise as bn

BY_G = bn.AR1("t", by="g")
SKEWED = {"family": "skew_t", "transform": "power"}
GROUPS = "x + (1 + x | g) + (1 + x | h)"

# name: the mean's terms, the noise's, and the Model's other arguments
MODELS = {
    "plain": ("s(x, k=5)", "s(x, k=4)", {}),
    "sigma": ("x", "1", {"priors": {"sigma": bn.Normal(0.3, 0.2), "mean.x.sd": bn.Normal(0.5, 0.3)}}),
    "censored": ("x", "x", {"censored": "cut", "transform": "log"}),
    "skewed": ("s(x, k=5)", "x", SKEWED | {"censored": "cut", "priors": {"nu": bn.Normal(6, 3)}}),
    "groups": (GROUPS, "x + (1 + x | g)", {}),
    "noise groups": ("x + (1 | h)", "(1 | g)", SKEWED | {"censored": "cut"}),
    "series": ("s(x, k=5)", "x", {"correlation": BY_G}),
    "uneven series": ("x", "x", {"correlation": bn.AR1("uneven", by="g"), "family": "student_t"}),
    "grouped series": (GROUPS, "x + (1 | g)", {"correlation": BY_G, "priors": {"rho": bn.Normal(0.3, 0.4)}}),
    "series across groups": ("x + (1 + x | h)", "x", {"correlation": BY_G, "transform": "power"}),
    "everything": (GROUPS, "x + (1 | g)", SKEWED | {"correlation": BY_G}),
    "errors": ("x + (1 | g)", "x", {"errors": "se", "family": "student_t"}),
    "gaussian errors": ("x", "x + (1 | g)", {"errors": "se"}),
    "logit": ("x", "x", {"transform": "logit", "bounds": (0, 6.5), "censored": "cut"}),
    "changing skew": ("x", "x", {"family": "skew_t", "skew": "s(x, k=4)", "errors": "se"}),
    "measured": ("x + (1 | g)", "x", SKEWED | {"upper": "high", "bounds": (None, 6.5), "skew": "x"}),
}


def visits(subjects=6, length=5, seed=0):
    """Positive targets, rounded, with a missed visit in some series."""
    rng, rows = np.random.default_rng(seed), subjects * length
    g, t, x = np.repeat(range(subjects), length), np.tile(range(length), subjects), rng.uniform(size=rows)
    y = np.exp(1 + x / 2 + 0.2 * rng.normal(size=subjects)[g] + 0.2 * rng.normal(size=rows)).round(1)
    y = np.minimum(y, 6.5)
    t = t + (t == length - 1) * (g % 2)
    data = {"g": g, "h": np.arange(rows) % 3, "t": t, "uneven": t + rng.uniform(0, 0.7, rows), "x": x, "y": y}
    data |= {"cut": np.resize([0, 0, -1, 0, 1, 0, 0], rows), "se": np.resize([0.2, 0.5, 0.0, 0.9], rows)}
    return pd.DataFrame(data).assign(
        high=y + np.where(y < 5.5, np.resize([0, 0.3, np.inf, 1.0, 0.1], rows), 0)
    )


def model_called(name, **changes):
    terms, noise, options = MODELS[name]
    priors = options.get("priors", {}) | changes.pop("priors", {})
    return bn.Model(f"y ~ {terms}", noise, **options | changes | {"priors": priors})
