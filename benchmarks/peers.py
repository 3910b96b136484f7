"""The other tools of the accuracy benchmark: mgcv's `gaulss` and NGBoost.

Each sees the target standardised on its training rows, and is scored in the target's own units.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import norm

from benchmarks.tasks import Split

RowScores = tuple[np.ndarray, np.ndarray]  # per test row: log density; whether the 90% interval holds it

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def gaussian_scores(t: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> RowScores:
    """Score targets against a Gaussian prediction."""
    return norm.logpdf(t, mean, sd), np.abs(norm.cdf(t, mean, sd) - 0.5) <= 0.45


def ngboost(train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    """Boost NGBoost's default trees on one-hot inputs, stopping early on a fifth of the training rows."""
    from ngboost import NGBRegressor
    from ngboost.learners import default_tree_learner
    from sklearn.base import clone
    from sklearn.model_selection import train_test_split

    inputs = pd.get_dummies(pd.concat([train, test]).drop(columns=target)).to_numpy(float)
    x_fit, x_stop, y_fit, y_stop = train_test_split(
        inputs[: len(train)], _standardised(train[target]).to_numpy(), test_size=0.2, random_state=0
    )
    tree = clone(default_tree_learner).set_params(random_state=0)
    model = NGBRegressor(Base=tree, n_estimators=2_000, random_state=0, verbose=False)
    model.fit(x_fit, y_fit, X_val=x_stop, Y_val=y_stop, early_stopping_rounds=50)
    predicted = model.pred_dist(inputs[len(train) :], max_iter=model.best_val_loss_itr + 1)
    return _scores_in_units(train[target], test[target], predicted.loc, predicted.scale)


def rscript() -> str:
    """Return the path of the program that runs R scripts."""
    path = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if path is None:
        raise FileNotFoundError("mgcv needs R: put Rscript on PATH, or set RSCRIPT to its path.")
    return path


def mgcv(splits: list[Split], target: str, time_cap: float) -> list[RowScores | None]:
    """Run `gaulss.R` on all folds in one R process. A fold that failed or ran out of time is None."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for k, (train, test) in enumerate(splits):
            y = _standardised(train[target])
            _inputs_for_r(train, target).assign(y=y).to_csv(folder / f"train{k}.csv", index=False)
            _inputs_for_r(test, target).to_csv(folder / f"test{k}.csv", index=False)
        command = [rscript(), str(Path(__file__).with_name("gaulss.R")), name, str(len(splits))]
        try:
            subprocess.run(command, check=True, timeout=time_cap, env=os.environ | ONE_THREAD)
        except subprocess.TimeoutExpired:
            print(f"mgcv was stopped after {time_cap:g} s.", file=sys.stderr)
        return [_read_scores(folder / f"predicted{k}.csv", split, target) for k, split in enumerate(splits)]


def _inputs_for_r(data: pd.DataFrame, target: str) -> pd.DataFrame:
    """Give the inputs plain names, and prefix the levels so that R reads none as a number."""
    columns = (column for name, column in data.items() if name != target)
    return pd.DataFrame(
        {f"x{k}": x if pd.api.types.is_numeric_dtype(x) else "level " + x for k, x in enumerate(columns)}
    )


def _read_scores(path: Path, split: Split, target: str) -> RowScores | None:
    if not path.exists():
        return None
    (train, test), predicted = split, pd.read_csv(path)
    mean, sd = predicted[["mean", "sd"]].to_numpy().T
    return _scores_in_units(train[target], test[target], mean, sd)


def _standardised(t: pd.Series) -> pd.Series:
    return (t - t.mean()) / t.std()


def _scores_in_units(train: pd.Series, test: pd.Series, mean: np.ndarray, sd: np.ndarray) -> RowScores:
    return gaussian_scores(test.to_numpy(), train.mean() + train.std() * mean, train.std() * sd)
