"""The other tools of the accuracy benchmark: least squares, mgcv, gamlss, NGBoost and hetGPy."""

import os
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from benchmarks.tasks import Split

RowScores = tuple[np.ndarray, np.ndarray]  # per test row: the log density and the cdf of its target

IN_R = ("gam", "gaulss", "gaulss_log", "scat", "shash", "gamlss")  # the models of accuracy_peers.R
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SKEWED = 0.7  # NGBoost and hetGPy get the log of a positive target whose skewness is greater
HETGPY_ROWS = 450  # its cost is cubic in the rows


def gaussian_scores(t: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> RowScores:
    """Score targets against a Gaussian prediction."""
    return stats.norm.logpdf(t, mean, sd), stats.norm.cdf(t, mean, sd)


def least_squares(train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    """Fit a line in each number and a shift for each level, and score the textbook Student-t prediction."""
    inputs = pd.get_dummies(pd.concat([train, test]).drop(columns=target), drop_first=True).to_numpy(float)
    x, new = np.split(np.column_stack([np.ones(len(inputs)), stats.zscore(inputs)]), [len(train)])
    inverse, y = np.linalg.pinv(x), train[target].to_numpy(float)
    coefficients, freedom = inverse @ y, len(x) - np.linalg.matrix_rank(x)
    variance = np.sum((y - x @ coefficients) ** 2) / freedom
    leverage = np.sum((new @ inverse) ** 2, axis=1)
    predicted = stats.t(freedom, new @ coefficients, np.sqrt(variance * (1 + leverage)))
    return predicted.logpdf(test[target]), predicted.cdf(test[target])


def in_python(model: str, train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    """Run a model on one-hot inputs in the unit cube, and a standardised target or its log."""
    rows, n = pd.concat([train, test]), len(train)
    x, t = pd.get_dummies(rows.drop(columns=target)).to_numpy(float), rows[target].to_numpy(float)
    x = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    logged = t.min() > 0 and train[target].skew() > SKEWED
    y = np.log(t) if logged else t
    centre, scale = y[:n].mean(), y[:n].std()
    mean, sd = IN_PYTHON[model](x[:n], (y[:n] - centre) / scale, x[n:])
    log_density, cdf = gaussian_scores(y[n:], centre + scale * mean, scale * sd)
    return log_density - logged * y[n:], cdf


def boosted_by_ngboost(
    x: np.ndarray, y: np.ndarray, new: np.ndarray, rate: float = 0.03
) -> tuple[np.ndarray, np.ndarray]:
    """Its default trees, stopped early on a fifth of the rows."""
    from ngboost import NGBRegressor
    from ngboost.learners import default_tree_learner
    from sklearn.base import clone
    from sklearn.model_selection import train_test_split

    x_fit, x_stop, y_fit, y_stop = train_test_split(x, y, test_size=0.2, random_state=0)
    tree = clone(default_tree_learner).set_params(random_state=0)
    model = NGBRegressor(Base=tree, n_estimators=1_000, learning_rate=rate, random_state=0, verbose=False)
    model.fit(x_fit, y_fit, X_val=x_stop, Y_val=y_stop, early_stopping_rounds=30)
    predicted = model.pred_dist(new, max_iter=model.best_val_loss_itr + 1)
    return predicted.loc, predicted.scale


def _hetgpy(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Matérn 5/2 process whose noise is a second process, or constant where that fits better."""
    from hetgpy import hetGP

    process = hetGP()
    process.mle(x, y, covtype="Matern5_2")
    found = process.predict(new)
    return found["mean"], np.sqrt(found["sd2"] + found["nugs"])


IN_PYTHON = {"ngboost": boosted_by_ngboost, "hetgpy": _hetgpy}


def rscript() -> str:
    """Return the path of the program that runs R scripts."""
    path = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if path is None:
        raise FileNotFoundError("This peer needs R: put Rscript on PATH, or set RSCRIPT to its path.")
    return path


def in_r(model: str, splits: list[Split], target: str, time_cap: int) -> list[RowScores | None]:
    """Run a model on all folds in one R process. A fold that failed is None."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for k, (train, test) in enumerate(splits):
            _for_r(train, target).to_csv(folder / f"train{k}.csv", index=False)
            _for_r(test, target).to_csv(folder / f"test{k}.csv", index=False)
        run = subprocess.run(
            [rscript(), str(Path(__file__).with_name("accuracy_peers.R")), name, str(len(splits)), model],
            env=os.environ | ONE_THREAD,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (time_cap, time_cap)),
            check=False,
        )
        if run.returncode == -signal.SIGKILL:  # what the limit sends
            raise TimeoutError
        run.check_returncode()
        return [_read_scores(folder / f"scores{k}.csv") for k in range(len(splits))]


def _for_r(data: pd.DataFrame, target: str) -> pd.DataFrame:
    """Give the columns plain names, and prefix the levels so that R reads none as a number."""
    columns = (column for name, column in data.items() if name != target)
    return pd.DataFrame(
        {f"x{k}": x if pd.api.types.is_numeric_dtype(x) else "level " + x for k, x in enumerate(columns)}
    ).assign(y=data[target])


def _read_scores(path: Path) -> RowScores | None:
    if not path.exists():
        return None
    scores = pd.read_csv(path)
    return scores["log_density"].to_numpy(float), scores["cdf"].to_numpy(float)
