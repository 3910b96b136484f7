"""Files of formats 2 and 3 stand for users' saved fits. Each must open whole, in every later release."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn

FILES = sorted((Path(__file__).parents[1] / "data").glob("format[23]/*.nc"))


def predicted(fit, folder):
    """The rows hold a new subject, and days after the last."""
    rows = pd.read_csv(folder / "new.csv", parse_dates=["day"])
    prediction, target = fit.predict(rows), fit.formula.split()[0]
    log_density = prediction.log_density(rows[target if target in rows else "y"])
    return prediction.to_frame().assign(log_density=log_density).astype(float)


def with_levels_summing_to_zero(means):
    """Format 2's summaries were saved when the average of the labs was not yet part of the intercept."""
    means = means.copy()
    for side in ("mean", "noise"):
        if len(labs := means.filter(like=f"{side}.lab[")):
            means[labs.index] -= labs.mean()
            means[f"{side}.intercept"] += labs.mean()
    return means


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_opens_whole(path, tmp_path):
    fit, folder = bn.load(path), path.parent
    assert fit.method == path.stem.split("_")[-1]
    found, expected = predicted(fit, folder), pd.read_csv(folder / "predicted.csv", index_col="file")
    assert_allclose(found[expected.columns], expected.loc[path.stem], rtol=1e-7)
    means = pd.read_csv(folder / "summaries.csv", index_col=["file", "name"]).loc[path.stem, "mean"]
    means = with_levels_summing_to_zero(means)
    assert_allclose(fit.summary().loc[means.index, "mean"], means, rtol=1e-7, atol=1e-11)
    assert fit.formula in repr(fit)
    fit.save(tmp_path / "again.nc")
    pd.testing.assert_frame_equal(predicted(bn.load(tmp_path / "again.nc"), folder), found, check_exact=True)
