"""Stated limits on a model's size. Each is checked before the allocation that it guards."""

MIN_ROWS = 3
MAX_COLUMNS = 3_000  # of Φ, and of Ψ, but for those of the largest grouping
MAX_LEVELS = 2_000  # of one factor
MAX_EFFECTS = 12  # of each level of a grouping, on one side
MAX_BORDER = 30_000_000  # the columns of the largest grouping, times all the others
MAX_DENSE = 250_000_000  # entries of a design's Φ or Ψ with groups
FEW_GROUPS = 4  # below this many levels, a warning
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


def check_effects(grouping: str, count: int) -> None:
    if count > MAX_EFFECTS:
        raise ValueError(
            f"Each level of {grouping} would have {count:,} effects or more, and the limit is {MAX_EFFECTS}; "
            "let fewer inputs vary by group."
        )


def check_dense(rows: int, width: int) -> None:
    if rows * width > MAX_DENSE:
        raise ValueError(
            f"With its groups, the matrix has {rows:,} rows × {width:,} columns, and the limit is "
            f"{MAX_DENSE:,} numbers. Model.fit never forms it."
        )


def check_border(grouping: str, own: int, shared: int) -> None:
    if own * shared > MAX_BORDER:
        raise ValueError(
            f"The {own:,} effects of {grouping} times the {shared:,} other columns pass the limit of "
            f"{MAX_BORDER:,}; lower k, or drop terms or another grouping."
        )
