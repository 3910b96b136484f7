"""The commands and their flags. This file imports no heavy library, so that --help is instant."""

import argparse
import csv
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from bayesnoise._version import __version__
from bayesnoise.fitting.registry import COMPARED, METHODS

FAMILIES = ("normal", "student_t", "skew_t")
_FILE = "a CSV, TSV or xlsx file"


class UsageError(Exception):
    """The command line itself is wrong."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # a later flag must not break a script's abbreviation

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'.")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    _join_list(words, "--methods", lambda word: word.strip(",").lower() in METHODS)
    _join_list(words, "--quantiles", lambda word: bool(re.fullmatch(r"[\d.,]+", word)))
    if "--bounds" in words[:-1]:  # argparse would take a negative bound for a flag
        at = words.index("--bounds")
        words[at : at + 2] = [f"--bounds={words[at + 1]}"]
    arguments = build_parser().parse_args(words)
    if "formula" in arguments and arguments.file and arguments.formula is None and arguments.target is None:
        command = _Parser(prog=f"bayesnoise {arguments.command}")
        command.error("say what to predict, with --target COLUMN or --formula F")
    return arguments


def _join_list(words: list[str], flag: str, is_item: Callable[[str], bool]) -> None:
    """Join a flag's items with commas, in place, so that spaces may separate them and FILE may follow."""
    if flag in words:
        value = words.index(flag) + 1
        while words[value + 1 :] and is_item(words[value + 1]):
            words[value] += "," + words.pop(value + 1)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bayesnoise",
        description="Bayesian regression whose noise level depends on the input.",
        epilog="Start with 'bayesnoise compare', which needs no file. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"bayesnoise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, text, add_flags in (
        ("compare", "score methods or models on held-out rows, and write a table and a report", _compare),
        ("fit", "fit one model and save it", _fit),
        ("predict", "write a saved fit's predictions for the rows of a file, as CSV", _predict),
        ("invert", "find the input behind each reading of a file, and write it as CSV", _invert),
        ("reproduce", "draw the figures of the paper and the tutorial behind this package", _reproduce),
    ):
        add_flags(commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}."))
    return parser


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", type=_path, help=f"{_FILE} (default: the motorcycle data, mcycle)")
    _model(parser, several=True)
    add("--methods", metavar="A,B", type=_methods, default=COMPARED, help=f"default: {','.join(COMPARED)}")
    add("--folds", metavar="K", type=_whole(2), default=10, help="of cross-validation (default: 10)")
    split = parser.add_mutually_exclusive_group().add_argument
    split("--group", metavar="COLUMN", help="hold out whole groups, to score a new one")
    split("--rolling", metavar="COLUMN", help="predict later times from earlier ones, to score the future")
    add(
        "--out", metavar="DIR", type=_path, default="out", help="for table.csv and report.html (default: out)"
    )
    _jobs(parser)
    _sampling(parser)
    _reading(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", type=_path, help=_FILE)
    _model(parser)
    add("--method", choices=list(METHODS), default="laplace", help="default: laplace")
    add("--out", metavar="FIT", type=_path, required=True, help="the file to save the fit in, such as fit.nc")
    add("--report", metavar="HTML", type=_path, help="also check the fit, and write a report on it")
    _sampling(parser)
    _reading(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", metavar="FIT", type=_path, help="a fit saved by 'bayesnoise fit' or by Fit.save")
    add("file", metavar="FILE", type=_path, help=f"{_FILE} with the model's inputs")
    add("--out", metavar="CSV", type=_path, help="the file to write (default: standard output)")
    add("--level", metavar="P", type=float, default=0.9, help="of the interval lower to upper (default: 0.9)")
    add("--lines", action="store_true", help="start each row with its line number in FILE")
    add("--inputs", action="store_true", help="write the model's inputs before the predictions")
    text = "write these columns of FILE, as typed, before the predictions (may be repeated)"
    add("--keep", metavar="A,B", type=_names, action="extend", help=text)
    add("--scores", action="store_true", help="add the z_score and centile of each row's target in FILE")
    add("--quantiles", metavar="P,Q", type=_quantiles, help="add these quantiles, such as 0.03,0.5,0.97")
    text = "predict the average level of this group or factor (may be repeated)"
    add("--exclude", metavar="COLUMN", action="append", help=text)
    text = "allow takes a factor's unseen level as a new group's is taken (default: raise)"
    add("--new-levels", choices=("raise", "allow"), default="raise", help=text)
    _reading(parser)


def _invert(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", metavar="FIT", type=_path, help="a fit saved by 'bayesnoise fit' or by Fit.save")
    add("file", metavar="FILE", type=_path, help=f"{_FILE} with the readings, and any other inputs")
    add("--x", metavar="COLUMN", required=True, help="the input to find")
    add("--out", metavar="CSV", type=_path, help="the file to write (default: standard output)")
    add("--level", metavar="P", type=float, default=0.9, help="of the interval lower to upper (default: 0.9)")
    add("--lines", action="store_true", help="start each row with its line number in FILE")
    text = "write these columns of FILE, as typed, before the answers (may be repeated)"
    add("--keep", metavar="A,B", type=_names, action="extend", help=text)
    _reading(parser)


def _reproduce(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", type=_path, default="figures", help="the folder to write (default: figures)")
    add("--seed", metavar="S", type=_whole(0), default=0, help="fixes the data and all draws (default: 0)")
    add(
        "--repeats",
        metavar="R",
        type=_whole(2),
        default=100,
        help="simulated sets (default: the paper's 100)",
    )
    _jobs(parser)


def _model(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    add = parser.add_argument_group("the model").add_argument
    action, again = ("append", "; repeat it to compare models") if several else ("store", "")
    text = f"the target and the terms of its mean, such as 'y ~ s(x) + group'{again}"
    add("--formula", metavar="F", action=action, help=text)
    add("--target", metavar="COLUMN", help="predict this column, with terms chosen from all the others")
    text = f"the terms of the noise, such as 's(x)', or 1 (default: the mean's){again}"
    add("--noise", metavar="F", action=action, help=text)
    text = "the shape of the noise (default: normal, or with --target auto)"
    add("--family", choices=(*FAMILIES, "auto"), help=text)
    text = "of the target; power learns an exponent (default: none, or with --target auto)"
    add("--transform", choices=("none", "log", "power", "logit", "auto"), help=text)
    text = (
        "marks each target as left (or <), right (or >) or none; cells such as <0.5 and >200 need no column"
    )
    add("--censored", metavar="COLUMN", help=text)
    add("--ar1", metavar="TIME", help="the noise is correlated along this column of numbers or dates")
    add("--ar1-by", metavar="COLUMN", help="with --ar1, the column that labels each row's series")
    add("--errors", metavar="COLUMN", help="each row's stated error, as an sd in the units of the target")
    add("--upper", metavar="COLUMN", help="the upper end of each target, whose own column is the lower end")
    text = "the least and the greatest target, such as 0,100 or 0,none (default: none, or with --target auto)"
    add("--bounds", metavar="LO,HI", type=_bounds, help=text)
    add("--skew", metavar="F", help="the terms of the skew, such as 's(age)', with --family skew_t")
    text = "multiplies the budget of the search of --target (default: 1)"
    add("--effort", metavar="E", type=float, default=1.0, help=text)


def _bounds(text: str) -> Any:
    """Return "auto", or a pair in which None is an open end."""
    if (text := text.strip("() ").lower()) in ("auto", "none"):
        return text if text == "auto" else (None, None)
    try:
        lower, upper = (None if each.strip() in ("", "none") else float(each) for each in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two bounds, such as 0,100 or 0,none") from None
    return lower, upper


def _sampling(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("random draws").add_argument
    add("--seed", metavar="S", type=_whole(0), default=0, help="fixes all of them (default: 0)")
    add("--draws", metavar="N", type=_whole(4), help="kept from each chain (default: run until converged)")
    add("--tune", metavar="N", type=_whole(0), help="warm-up draws of each chain")


def _reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("when FILE can be read in two ways").add_argument
    add("--decimal", choices=("point", "comma"), help="the decimal mark in a number such as 1,234")
    add("--dates", choices=("dmy", "mdy"), help="the order in a date such as 01/02/2024")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1251")
    add("--as-typed", action="store_true", help="keep every row and label: skip no total, merge no spellings")


def _jobs(parser: argparse.ArgumentParser) -> None:
    text = "processes, or -1 for one a core; changes no result (default: 1)"
    parser.add_argument("--jobs", metavar="N", type=int, default=1, help=text)


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    try:
        return Path(text).expanduser()  # the shell leaves the tilde of --out=~/results alone
    except RuntimeError:
        return Path(text)


def _whole(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return convert


def _quantiles(text: str) -> list[float]:
    try:
        levels = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        levels = []
    if not levels or not all(0 < each < 1 for each in levels):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of probabilities, such as 0.03,0.5,0.97")
    return list(dict.fromkeys(levels))


def _names(text: str) -> list[str]:
    """Split a list of columns. A name that holds a comma goes in double quotes, as in a CSV file."""
    (cells,) = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    if not (names := [cell.strip() for cell in cells if cell.strip()]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of columns, such as id,visit")
    return names


def _methods(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    for name in names or [text]:
        if name not in METHODS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(METHODS)}")
    return names
