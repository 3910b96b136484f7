import io
import warnings
from typing import NamedTuple

import openpyxl
import pandas as pd
import pytest

import bayesnoise as bn
from bayesnoise.cli import main
from bayesnoise.cli.reading import ReadOptions, read_file


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def frame(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, wavy):
    """Run a command in a folder that holds data.csv, with the columns x, y and site."""
    monkeypatch.chdir(tmp_path)
    wavy.assign(site=["North Bay", "south"] * 100).to_csv("data.csv", index=False)

    def run(*words):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # as outside pytest
            status = main([part for word in words for part in ([word] if "~" in word else word.split())])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def fit(run):
    assert run("fit data.csv --out fit.nc --formula", "y ~ s(x) + site").status == 0
    return bn.load("fit.nc")


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("bayesnoise.reporting.pages.report", lambda _, path: path.write_text("page"))


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a CSV, or a dict of sheets as a workbook, and read it."""

    def read(content, columns=None, others=False, levels=None, **options):
        path, columns = tmp_path / "data", {"x": "any", "y": "any"} if columns is None else columns
        if isinstance(content, dict):
            book = openpyxl.Workbook(write_only=True)
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, columns, others=others, levels=levels, options=ReadOptions(**options)).frame

    return read
