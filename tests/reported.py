"""Results for the tests of the plots and of the report, each made once."""

from functools import cache

import numpy as np
import pandas as pd

import bayesnoise as bn

TARGET, INPUT, LEVEL = "<b>cost</b> $_$", "$^$ & <i>age</i>", "<script>alert(1)</script>$^$"


@cache
def costs():
    """Its names look like markup. The third site is 6 higher, with twice the sd."""
    rng = np.random.default_rng(0)
    age, dose, site = rng.uniform(20, 70, 300), rng.uniform(0, 4, 300), rng.integers(0, 3, 300)
    cost = 5 * np.sin(age / 8) + 2 * dose + 6 * (site == 2) + (1 + (site == 2)) * rng.normal(size=300)
    sites = np.array([LEVEL, "_north", "south"])[site]
    return pd.DataFrame({INPUT: age, "dose": dose, "site": sites, TARGET: cost}).rename(index="<u>{}".format)


@cache
def one_input():
    return bn.Model("accel ~ s(times)").fit(bn.datasets.load("mcycle"))


@cache
def several_inputs(method="gibbs", noise=None):
    model = bn.Model(
        f"`{TARGET}` ~ s(`{INPUT}`) + dose + site", noise=noise, priors={"mean.dose": bn.Normal(1, sd=2)}
    )
    return model.fit(costs(), method, seed=7)


@cache
def methods():
    truth = bn.generators.goldberg
    names = ["ml", "laplace", "gibbs"]
    return bn.compare(bn.Model("y ~ s(x)"), truth.sample(), methods=names, folds=3, truth=truth, seed=5)


@cache
def models():
    formula = f"`{TARGET}` ~ s(`{INPUT}`) + dose + site"
    given = {LEVEL: bn.Model(formula, "site"), "_heavy": bn.Model(formula, "1", family="student_t")}
    return bn.compare(given, costs(), methods=["ml", "type2"], folds=2)


@cache
def fits():
    return bn.compare_fits({LEVEL: several_inputs("laplace"), "_constant": several_inputs("laplace", "1")})


@cache
def study():
    return bn.study(bn.Model("y ~ s(x)"), bn.generators.goldberg, methods=["ml", "laplace"], n=40, repeats=4)


RESULTS = [one_input, several_inputs, methods, models, fits, study]
