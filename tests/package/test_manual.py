"""The code in the README, the docs and the notebooks runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def run(code, folder):
    (folder / "page.py").write_text(code, encoding="utf-8")
    return subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True)


def test_the_readmes_example_prints_what_it_shows(tmp_path):
    text = PAGES[0].read_text(encoding="utf-8")
    shown = re.search(r"^```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]
    assert run(BLOCK.search(text)[1], tmp_path).stdout.split() == shown.split()


def test_each_picture_is_shown_and_comes_from_a_pages_code():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    saved = set(re.findall(r'"([\w-]+)\.(?:png|html)"', "\n".join(BLOCK.findall(text))))
    shown = set(re.findall(r"images/([\w-]+)\.png\)", text))
    assert shown == {path.stem for path in ROOT.glob("docs/images/*.png")}
    assert shown <= saved


@pytest.mark.release
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, tmp_path):
    result = run("\n".join(BLOCK.findall(page.read_text(encoding="utf-8"))), tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.release
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    for cell in notebook.cells:  # a study's further repeats run the same code, and would take minutes
        cell.source = re.sub(r'"repeats": \d+', '"repeats": 3', cell.source)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=1200)
    assert any(
        "image/png" in out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])
    )
