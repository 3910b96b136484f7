"""Stated limits on a model's size. Each is checked before the allocation that it guards."""

MIN_ROWS = 3
MAX_COLUMNS = 3_000  # of Φ, and of Ψ
MAX_LEVELS = 2_000  # of one factor
MAX_K = 500  # of one s() or rbf()
MAX_POINTS = 2_000  # of one gp()
MAX_GP_INPUTS = 20
MAX_DEGREE = 12  # of poly()
MAX_ORDER = 8  # inputs in one product or surface
MAX_FORMULA_LENGTH = 20_000  # characters
MAX_TERMS = 1_000
MAX_NESTING = 20


def check_width(what: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(
            f"{what} needs {width:,} basis columns, and the limit is {MAX_COLUMNS:,}; "
            "lower k, merge rare levels or drop terms."
        )
