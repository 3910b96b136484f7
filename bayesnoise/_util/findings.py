"""One record for whatever the package says about a result: a warning, a check or a verdict."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

# In order: a check passed; a plain statement; raised as a FitWarning; a check calls for action.
Severity = Literal["ok", "note", "warning", "problem"]


class Finding(NamedTuple):
    """One thing said about a result.

    Code tells findings apart by `code` and `severity`. `text` is for people, and may be reworded.
    """

    code: str
    severity: Severity
    text: str

    @classmethod
    def of_check(cls, code: str, text: str, *, failed: bool = False) -> "Finding":
        return cls(code, "problem" if failed else "ok", text)

    @property
    def is_problem(self) -> bool:
        return self.severity == "problem"


def as_warnings(code: str, sentences: Iterable[str]) -> list[Finding]:
    return [Finding(code, "warning", each) for each in sentences]


def texts(findings: Iterable[Finding], severity: Severity | None = None) -> tuple[str, ...]:
    """The sentences of all the findings, or of those of one severity."""
    return tuple(each.text for each in findings if severity in (None, each.severity))
