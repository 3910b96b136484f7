"""Run the manual's examples, and put what they print and draw back into it.

`python docs/make_images.py [docs/PAGE.md ...]` runs each page's Python blocks in order, in an empty folder.
A block of `text title="Output"` gets what the Python block before it printed. A picture `images/NAME.png`
gets what the page saved as `NAME.png`, or a photograph of its `NAME.html`, which needs chromium on PATH.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent.resolve()
EXAMPLE = re.compile(
    r'^(?P<block>```python\n(?P<code>.*?)^```\n)(?P<output>\n```text title="Output"\n.*?^```\n)?',
    re.DOTALL | re.MULTILINE,
)
PICTURE = re.compile(r"\]\(images/([\w-]+\.png)\)")


def with_outputs(text: str) -> str:
    """Run a page's examples, and return the page with what they printed."""
    namespace = {"__name__": "page"}

    def run(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], namespace)
        lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return example["block"] + (f'\n```text title="Output"\n{lines}```\n' if example["output"] else "")

    return EXAMPLE.sub(run, text)


def photograph(html: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1100, "height": 985})
        tab.goto(html.resolve().as_uri())
        tab.screenshot(path=picture)


def refresh(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    if not (PICTURE.search(text) or 'title="Output"' in text):
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page.write_text(with_outputs(text), encoding="utf-8")
        for picture in map(Path, PICTURE.findall(text)):
            if picture.exists():
                shutil.copy(picture, DOCS / "images")
            elif picture.with_suffix(".html").exists():
                photograph(picture.with_suffix(".html"), DOCS / "images" / picture)


if __name__ == "__main__":
    matplotlib.use("agg")
    matplotlib.rcParams["savefig.dpi"] = 110
    for path in [Path(each).resolve() for each in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        print(path.name)
        refresh(path)
