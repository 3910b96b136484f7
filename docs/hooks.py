"""Put `figures/` into the built site, so that links to it work there as they do in the repository."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

FIGURES = Path(__file__).parents[1] / "figures"


def on_files(files: Files, config: Any) -> None:
    for path in FIGURES.iterdir():
        files.append(File.generated(config, f"figures/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](../figures/", "](figures/")
