"""Several commands share these groups of flags."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Callable
from typing import Any, get_args

import click

from dpfci.engines.kinds import KINDS, Method
from dpfci.engines.options import Options
from dpfci.errors import InputError

_SWITCHES = {"true": True, "false": False}


def flags_of(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Make one decorator of several options. Values pass on as they are typed, and the API checks them."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def flag(name: str, metavar: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*name.split(), metavar=metavar, help=help, **settings)


def switch_or_name(context: Any, option: Any, value: Any) -> Any:
    return _SWITCHES.get(str(value).lower(), value)


def _one_or_several(context: Any, option: Any, values: tuple[str, ...]) -> Any:
    return list(values) if len(values) > 1 else next(iter(values), None)


def _marks(context: Any, option: Any, values: tuple[str, ...]) -> Any:
    return False if [value.lower() for value in values] == ["false"] else values


def _groups(context: Any, option: Any, values: tuple[str, ...]) -> Any:
    """Return the labels between the commas. One that holds a comma is quoted as in CSV."""
    if len(values) == 1 and values[0].lower() in _SWITCHES:
        return _SWITCHES[values[0].lower()]
    return [next(csv.reader([value], skipinitialspace=True)) for value in values] or None


def _by_column(context: Any, option: Any, values: tuple[str, ...]) -> Any:
    """Return `speed=0,30,60` and `mass=4` as a dict, or a lone value for all columns."""
    if len(values) == 1 and "=" not in values[0]:
        return _typed_value(values[0])
    pairs = [value.rpartition("=") for value in values]
    found = {name: _typed_value(value) for name, _, value in pairs}
    if "" in found or len(found) < len(pairs):
        raise InputError(f"give `{option.name}` once for each column, as COLUMN=VALUE")
    return found or None


def _typed_value(text: str) -> Any:
    for kind in (int, float, lambda text: [float(edge) for edge in text.rstrip(",").split(",")]):
        with contextlib.suppress(ValueError):
            return kind(text)
    return _SWITCHES.get(text.lower(), text)


def flag_values(name: str, value: Any, is_switch: bool) -> list[Any]:
    """Return what an option's flags were given, one value each. Only a bare switch stays True or False."""
    if isinstance(value, bool):
        return [value if is_switch else str(value).lower()]
    if isinstance(value, dict):
        return [f"{column}={own}" for column, own in value.items()]
    if not isinstance(value, list):
        return [value]
    if name != "exclusive":
        return value
    groups = value if isinstance(value[0], list) else [value]
    return [",".join(map(_cell, map(str, group))) for group in groups]


def _cell(label: str) -> str:
    return '"' + label.replace('"', '""') + '"' if re.search(r'^\s|[,"\n\r]', label) else label


SUPPORT_FLAGS = flags_of(
    flag("-s --min-support", "N", "A count of transactions (400), or a share of them (0.05 or 5%)."),
    flag("--min-expected-support", "X", "In place of the two thresholds: the least expected support."),
)
NARROWING_FLAGS = flags_of(
    flag("--min-length", "N", "Only itemsets of at least N items.", type=int),
    flag("--max-length", "N", "Only itemsets of at most N items.", type=int),
    flag("--include", "ITEM", "Only itemsets with this item. Repeatable.", multiple=True),
    flag("--exclude", "ITEM", "Only itemsets without this item. Repeatable.", multiple=True),
)
DEFINITION_FLAGS = flags_of(
    flag("-p --min-probability", "P", f"How probable an itemset must be. [{Options.min_probability}]"),
    flag(
        "--kind",
        "KIND",
        f"{', '.join(KINDS)}. [closed; for item probabilities, support-closed]",
    ),
    flag("--method", "METHOD", f"{', '.join(get_args(Method))}. [{Options.method}]"),
    flag("--epsilon", "E", f"A sampled value lies this close to the truth... [{Options.epsilon}]"),
    flag("--delta", "D", f"...except with this probability. [{Options.delta}]"),
    flag("--seed", "N", f"The seed for sampling. [{Options.seed}]", type=int),
    NARROWING_FLAGS,
)
WHERE_FLAGS = flags_of(
    flag("--workers", "N", "Local threads. [every core]", type=int),
    flag("--scheduler", "ADDRESS", "Run on the Dask cluster at this address."),
    flag("--scheduler-file", "FILE", "Run on the Dask cluster that wrote this file."),
    flag("--cluster", "SPEC", "Start a cluster from this YAML spec, and shut it down afterwards."),
    click.option("--sharded/--no-sharded", default=None, help="Hold the data in parts. [if it is large]"),
)
OUTPUT_FLAGS = flags_of(
    flag("-o --output", "PATH", "An .html report; a .parquet, .csv, .jsonl or .txt file; or a FOLDER/."),
    flag("--title", "TEXT", "The title of a report."),
)
PROGRESS_FLAG = click.option("--progress/--no-progress", default=None, help="Show a bar. [on a terminal]")
TOP_K_FLAG = flag(
    "-k --top-k", "K", "Only the K itemsets of highest support; --min-support is then optional.", type=int
)
RUN_FLAGS = flags_of(
    OUTPUT_FLAGS,
    WHERE_FLAGS,
    flag("--checkpoint", "DIR", "Save progress here; the same command then resumes."),
    PROGRESS_FLAG,
)
READING_FLAGS = flags_of(
    flag(
        "--format",
        "FORMAT",
        "csv, tsv, parquet, xlsx, json, jsonl, arff, or a text form: dpfci, fimi, spmf, peterson, numbered, "
        "pami, trailing, basket.",
    ),
    flag("--layout", "LAYOUT", "A table's layout: long, lists, slots, attributes or matrix."),
    click.option(
        "--header/--no-header", default=None, help="Whether a table's first line names its columns."
    ),
    flag("--sheet", "NAME", "The sheet of a workbook."),
    flag("--encoding", "NAME", "The text's encoding, such as cp1252. [utf-8]"),
    flag(
        "--missing",
        "TEXT",
        "A further spelling of an unknown cell. Repeatable. As false: no cell is unknown.",
        multiple=True,
        callback=_marks,
    ),
    click.option("--per-file", is_flag=True, default=None, help="Each file of a folder is one transaction."),
    flag(
        "--window",
        "COLUMN=SIZE",
        "Cut a column into windows that join the transaction's key: start=60, time=5min.",
        multiple=True,
        callback=_by_column,
    ),
    flag(
        "--context",
        "COLUMN",
        "A column that gives its transaction the item COLUMN=value. Repeatable.",
        multiple=True,
    ),
    flag("--total", "N", "The number of transactions, counting those that have no row.", type=int),
    flag(
        "--transaction",
        "COLUMN",
        "The column that names the transaction. Repeat it for a key of several.",
        multiple=True,
    ),
    flag(
        "--item",
        "COLUMN",
        "The column of items, or a path such as detections.label. Repeatable.",
        multiple=True,
        callback=_one_or_several,
    ),
    flag(
        "--probability",
        "COLUMN",
        "The column of probabilities, one for each --item.",
        multiple=True,
        callback=_one_or_several,
    ),
    flag("--row-probability", "COLUMN", "The column of each whole transaction's probability."),
    flag(
        "--quantity",
        "[COLUMN]",
        "The column of amounts. Alone or as true: a matrix of amounts. As false: none.",
        is_flag=False,
        flag_value="true",
        callback=switch_or_name,
    ),
    flag(
        "--alternatives",
        "COLUMN",
        "Rows with the same id here are rival versions of one record. As true: by the rows' own ids. "
        "As false: rows are independent.",
        callback=switch_or_name,
    ),
    flag(
        "--exclusive",
        "[A,B,...]",
        "Rival labels: a row has at most one. Repeatable. Alone or as true: all items. As false: none.",
        multiple=True,
        is_flag=False,
        flag_value="true",
        callback=_groups,
    ),
    flag(
        "--bins",
        "[COLUMN=]BINS",
        "Cut measured columns: 4 for equal counts, speed=0,30,60 for edges, false for none. Repeatable.",
        multiple=True,
        callback=_by_column,
    ),
    flag(
        "--errors",
        "COLUMN=SD",
        "A measured column's standard deviation, or the column that holds it. Repeatable.",
        multiple=True,
        callback=_by_column,
    ),
    flag("--links", "COLUMN", "Give it twice: the ids of rows that are scored pairs.", multiple=True),
    flag("--truth", "FILE", "The true items of a random sample of the records, which correct the rest."),
    flag("--ignore", "NAME", "A column or an item to leave out. Repeatable.", multiple=True),
    flag("--duplicates", "RULE", "For an item twice in a transaction: error, max or any. [error]"),
)
