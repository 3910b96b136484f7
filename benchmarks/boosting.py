"""The peers on whole tables: NGBoost and CatBoost, each stopped early on a fifth of the training rows.

Both get the log of a positive target whose skewness is over 0.7.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.peers import SKEWED, RowScores, boosted_by_ngboost, gaussian_scores

Gaussians = tuple[np.ndarray, np.ndarray]  # each new row's mean and sd
Booster = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], Gaussians]


def scores(booster: Booster, train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    is_logged = min(train[target].min(), test[target].min()) > 0 and train[target].skew() > SKEWED
    y, new = (np.log(t) if is_logged else t for t in (rows[target].to_numpy(float) for rows in (train, test)))
    mean, sd = booster(train.drop(columns=target), (y - y.mean()) / y.std(), test.drop(columns=target))
    log_density, cdf = gaussian_scores(new, y.mean() + y.std() * mean, y.std() * sd)
    return log_density - is_logged * new, cdf


def ngboost(x: pd.DataFrame, y: np.ndarray, new: pd.DataFrame) -> Gaussians:
    """Up to 1,000 trees at a rate of 0.04, on one-hot factors, with medians in the missing cells."""
    rows = pd.get_dummies(pd.concat([x, new])).astype(float)
    numbers = rows.fillna(rows[: len(x)].median()).to_numpy()
    return boosted_by_ngboost(numbers[: len(x)], y, numbers[len(x) :], rate=0.04)


def catboost(x: pd.DataFrame, y: np.ndarray, new: pd.DataFrame) -> Gaussians:
    """Its defaults, with the loss `RMSEWithUncertainty`."""
    from catboost import CatBoostRegressor

    factors = list(x.select_dtypes(exclude="number"))
    x, new = (rows.fillna(dict.fromkeys(factors, "missing")) for rows in (x, new))
    x_fit, x_stop, y_fit, y_stop = train_test_split(x, y, test_size=0.2, random_state=0)
    model = CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        cat_features=factors,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    model.fit(x_fit, y_fit, eval_set=(x_stop, y_stop), early_stopping_rounds=50)
    mean, variance = model.predict(new).T
    return mean, np.sqrt(variance)
