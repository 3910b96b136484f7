"""Saved fits: whole, safe to open, and readable in every later release."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn

FORMAT1 = Path(__file__).parent / "data" / "format1"
SAVED = ["ml", "type2", "laplace", "gibbs", "nuts", "updated", "draws", "paper"]
pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")


def new_rows():
    rows = pd.read_csv(FORMAT1 / "new.csv", parse_dates=["day"])
    return {**rows, "m": rows[["m0", "m1"]].to_numpy()}


def predicted(fit, rows):
    found = fit.predict(rows)
    return found.to_frame().assign(log_density=found.log_density(rows["y"])).astype(float)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_of_format_1_opens_whole(name):
    fit = bn.load(FORMAT1 / f"{name}.nc")
    expected = pd.read_csv(FORMAT1 / "predicted.csv", index_col="file").loc[name]
    assert_allclose(predicted(fit, new_rows()), expected, rtol=1e-9)
    assert fit.method == {"updated": "laplace", "paper": "type2"}.get(name, name)
    assert list(fit.to_arviz().posterior["w_dim"]) == list(fit.summary().index[: fit.design.phi.shape[1]])
    assert fit.formula in repr(fit)


def test_loading_works_nothing_out_again():
    """In a new process, whose eigenvectors and singular vectors have other signs."""
    code = f"""
import sys, numpy as np, scipy.linalg
for module in (np.linalg, scipy.linalg):
    eigh, svd = module.eigh, module.svd
    module.eigh = lambda *a, f=eigh, **k: (f(*a, **k)[0], -f(*a, **k)[1])
    module.svd = lambda *a, f=svd, **k: (-f(*a, **k)[0], f(*a, **k)[1], -f(*a, **k)[2])
import bayesnoise as bn, pandas as pd
rows = pd.read_csv(sys.argv[1] + "/new.csv")
rows = {{**rows, "m": rows[["m0", "m1"]].to_numpy()}}
print([bn.load(f"{{sys.argv[1]}}/{{name}}.nc").predict(rows).mean.tolist() for name in {SAVED}])
"""
    found = json.loads(subprocess.check_output([sys.executable, "-c", code, FORMAT1]))
    assert_allclose(np.ravel(found), pd.read_csv(FORMAT1 / "predicted.csv")["mean"], rtol=1e-10)


@pytest.mark.parametrize("name", SAVED)
def test_saving_changes_nothing(name, tmp_path):
    fit = bn.load(FORMAT1 / f"{name}.nc")
    fit.save(tmp_path / "fit.nc")
    again = bn.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(predicted(again, new_rows()), predicted(fit, new_rows()), check_exact=True)
    assert (repr(again), again.warnings, again.converged) == (repr(fit), fit.warnings, fit.converged)


@pytest.mark.parametrize("method", ["ml", "type2", "laplace", "gibbs", "nuts"])
def test_a_new_fit_comes_back_equal(method, wavy, tmp_path):
    data = wavy.assign(**{"a/b `c`": np.resize(["é", "=1", "</x>"], 200)}).set_axis(
        [f"r{i}" for i in range(200)]
    )
    priors = {"mean.s(x).sd": pm.HalfNormal.dist(1) if method == "nuts" else bn.Normal(0, 1)}
    model = bn.Model(r"y ~ s(x) + `a/b \`c\``", priors=priors)
    fit = model.fit(data, method, draws=20, tune=20, weights=np.arange(200) % 2 + 1)
    fit.save(tmp_path / "fit.nc")
    loaded = bn.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(predicted(loaded, data), predicted(fit, data), rtol=1e-12)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert repr(loaded) == repr(fit)
    assert loaded.design.index.equals(data.index)


@pytest.fixture
def path(wavy, tmp_path):
    bn.Model("y ~ s(x)").fit(wavy).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_failed_write_leaves_the_old_file_whole(path, monkeypatch):
    def run_out_of_space(_, target, **options):
        Path(target).write_bytes(b"half a file")
        raise OSError("No space left on device")

    before, fit = path.read_bytes(), bn.load(path)
    monkeypatch.setattr("xarray.Dataset.to_netcdf", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("share", [0, 0.1, 0.99])
def test_a_truncated_file(share, path):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="cut short"):
        bn.load(path)


def test_a_changed_number_is_noticed(path):
    content, w = path.read_bytes(), bn.load(path)._fitted.posterior.w
    path.write_bytes(content.replace(w.tobytes(), (2 * w).tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        bn.load(path)


def test_foreign_and_missing_files(wavy, path):
    wavy.to_pickle(path)
    with pytest.raises(ValueError, match="not a fit that bayesnoise saved"):
        bn.load(path)
    wavy.to_xarray().to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a fit that bayesnoise saved"):
        bn.load(path)
    with pytest.raises(FileNotFoundError, match="no file"):
        bn.load(path.with_name("other.nc"))


def test_a_newer_file(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesnoise_format"] = 99
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        bn.load(path)


def test_a_file_can_name_only_our_own_classes(path):
    marker = path.with_name("marker")
    with h5py.File(path, "r+") as file:
        file.attrs["structure"] = json.dumps({"open": {"file": str(marker), "mode": "w"}})
    with pytest.raises(ValueError, match="damaged"):
        bn.load(path)
    assert not marker.exists()
