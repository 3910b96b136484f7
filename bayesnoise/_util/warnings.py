"""The one category of warning that the package raises."""

import warnings
from collections.abc import Iterable


class FitWarning(UserWarning):
    """Something about a fit or its data needs attention. The text says what, and what to do."""


def warn(sentences: Iterable[str]) -> None:
    """Raise each sentence as a `FitWarning`, pointing at the line that called the public function."""
    for sentence in sentences:
        warnings.warn(sentence, FitWarning, stacklevel=3)
