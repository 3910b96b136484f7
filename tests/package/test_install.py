"""A wheel and a git URL each install into a clean environment, and work from another folder."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.release
WEIGHTED_SEARCH = """
import numpy as np, bayesnoise as bn
from sklearn.model_selection import GridSearchCV

data = bn.datasets.load("mcycle")
X, y, model = data[["times"]], data["accel"], bn.NoiseRegressor("times")
search = GridSearchCV(model, {}, scoring=model.log_density_scorer, cv=[(np.arange(130), np.arange(130, 133))])
search.fit(X, y, sample_weight=np.append(np.ones(131), [0, 0]))
assert np.isclose(search.best_score_, model.fit(X[:130], y[:130]).log_density(X, y)[130])
"""


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def repository(folder):
    """The working tree as one commit, so that changes are tested before they are committed."""
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    git = [
        "git",
        f"--git-dir={folder / '.git'}",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t",
    ]
    for command in (["add", "--all"], ["commit", "--quiet", "--no-verify", "--message=Test"]):
        subprocess.run([*git, *command], check=True)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("source", ["wheel", "git", "wheel, lowest versions"])
def test_a_clean_install_compares_saves_and_reads_a_workbook(source, tmp_path):
    environment = tmp_path / "environment"
    if source == "git":
        requirement = [f"bayesnoise @ git+{repository(tmp_path / 'repository').as_uri()}"]
    else:
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
        requirement = list(tmp_path.glob("*.whl"))
    if "lowest" in source:
        requirement += ["--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml"]
    uv("venv", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, *requirement)
    (packages,) = environment.glob("lib/*/site-packages")
    for name in ("bayesnoise", "models"):
        assert (packages / name / "py.typed").exists()
        assert contents(packages / name) == contents(ROOT / name)

    # A file in a folder's place makes it unwritable, for root too. numba is left nowhere to cache. The rest
    # of the user's cache stays open, because ArviZ 0.23 can't be imported without writing there.
    for path in packages.glob("bayesnoise/**/__init__.py"):
        path.with_name("__pycache__").touch()
    (tmp_path / "numba").touch()
    settings = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    settings |= {"PYTHONPATH": "", "MPLCONFIGDIR": str(tmp_path)}

    def run(program, *arguments):
        subprocess.run([environment / "bin" / program, *arguments], cwd=tmp_path, env=settings, check=True)

    # The samplers take minutes to compile with no cache, and the other tests run them on the newest versions.
    methods = [] if "lowest" in source else ["--methods", "ml,type2,laplace"]
    run("bayesnoise", "compare", "--folds", "2", "--draws", "100", "--tune", "100", *methods)
    run("python", "-c", "from models import heteroscedastic")
    assert pd.read_csv(tmp_path / "out" / "table.csv")["log_density"].notna().sum() == (3 if methods else 5)
    assert "data:image/" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    # A workbook is read, and its fit is saved and opened again.
    data = bn.datasets.load("mcycle").assign(day=pd.date_range("2024-01-01", periods=133))
    data.to_excel(tmp_path / "data.xlsx", index=False)
    formula = "accel ~ s(times) + day"
    run("bayesnoise", "fit", "data.xlsx", "--formula", formula, "--out", "fit.nc")
    run("bayesnoise", "predict", "fit.nc", "data.xlsx", "--keep", "day", "--scores", "--out", "scores.csv")
    found, expected = pd.read_csv(tmp_path / "scores.csv"), bn.Model(formula).fit(data).predict(data)
    assert found["day"][0] == "2024-01-01"
    assert_allclose(found["z_score"], expected.z_score(data["accel"]), atol=1e-3)

    # A search gives its weights to our scorer, which then asks about the one row that has any.
    run("python", "-c", WEIGHTED_SEARCH)
