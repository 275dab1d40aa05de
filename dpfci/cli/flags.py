"""The groups of flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args

import click

from dpfci.engines.kinds import KINDS, Method
from dpfci.engines.options import Options


def _flags(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator. Values pass on as they are typed: the API checks them."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def flag(name: str, metavar: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*name.split(), metavar=metavar, help=help, **settings)


SUPPORT_FLAGS = _flags(
    flag("-s --min-support", "N", "A count of transactions (400), or a share of them (0.05 or 5%)."),
    flag("--min-expected-support", "X", "In place of the two thresholds: the least expected support."),
)
DEFINITION_FLAGS = _flags(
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
    flag("--min-length", "N", "Only itemsets of at least N items.", type=int),
    flag("--max-length", "N", "Only itemsets of at most N items.", type=int),
    flag("--include", "ITEM", "Only itemsets with this item. Repeatable.", multiple=True),
    flag("--exclude", "ITEM", "Only itemsets without this item. Repeatable.", multiple=True),
)
RUN_FLAGS = _flags(
    flag(
        "-k --top-k", "K", "Only the K itemsets of highest support; --min-support is then optional.", type=int
    ),
    flag("-o --output", "PATH", "Write to a .parquet, .csv, .jsonl or .txt file, or to a FOLDER/."),
    flag("--workers", "N", "Local threads. [every core]", type=int),
    flag("--scheduler", "ADDRESS", "Run on the Dask cluster at this address."),
    flag("--scheduler-file", "FILE", "Run on the Dask cluster that wrote this file."),
    flag("--cluster", "SPEC", "Start a cluster from this YAML spec, and shut it down afterwards."),
    flag("--checkpoint", "DIR", "Save progress here; the same command then resumes."),
    click.option("--progress/--no-progress", default=None, help="Show a progress bar. [on a terminal]"),
)
READING_FLAGS = _flags(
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
    flag(
        "--transaction",
        "COLUMN",
        "The column that names the transaction. Repeat it for a key of several.",
        multiple=True,
    ),
    flag("--item", "COLUMN", "The column of items."),
    flag("--probability", "COLUMN", "The column of probabilities."),
    flag("--row-probability", "COLUMN", "The column of each whole transaction's probability."),
    flag(
        "--quantity",
        "[COLUMN]",
        "The column of amounts. Alone or as true: a matrix of amounts. As false: none.",
        is_flag=False,
        flag_value="true",
        callback=lambda context, option, value: {"true": True, "false": False}.get(str(value).lower(), value),
    ),
    flag("--ignore", "NAME", "A column or an item to leave out. Repeatable.", multiple=True),
    flag("--duplicates", "RULE", "For an item twice in a transaction: error, max or any. [error]"),
)
