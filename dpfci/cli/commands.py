"""These commands find itemsets, and look at the data."""

from __future__ import annotations

import sys
from typing import Any

import click

import dpfci
from dpfci.cli.flags import (
    DEFINITION_FLAGS,
    NARROWING_FLAGS,
    OUTPUT_FLAGS,
    PROGRESS_FLAG,
    READING_FLAGS,
    RUN_FLAGS,
    SUPPORT_FLAGS,
    TOP_K_FLAG,
    WHERE_FLAGS,
    flag,
)
from dpfci.cli.program import as_flags, main, report, target_of, typed_flags
from dpfci.errors import InputError


@main.command()
@click.argument("file")
@flag("-k --top-k", "K", "The most patterns to give. [20]", type=int)
@flag("--alpha", "A", "The greatest adjusted p-value that is kept. [0.05]")
@NARROWING_FLAGS
@OUTPUT_FLAGS
@WHERE_FLAGS
@PROGRESS_FLAG
@READING_FLAGS
def discover(file: str, output: str | None, **flags: Any) -> None:
    """Start here: find about twenty different patterns that are beyond chance.

    It needs no threshold. For a page to explore and share, add -o report.html.
    """
    target = target_of(output)
    report(dpfci.discover(file, output=target, **typed_flags(flags)), target, flags["top_k"])


@main.command()
def demo() -> None:
    """Mine the paper's example and a generated database."""
    from dpfci.cli.demo import tour

    for paragraph in tour():
        click.echo(f"{paragraph}\n")


@main.command()
@click.argument("file")
@flag("-s --min-support", "N", "Count at this support, not at chosen ones. Repeatable.", multiple=True)
@DEFINITION_FLAGS
@flag(
    "--plot", "FIGURE", "With --truth: draw how far the scores can be trusted, in a .png, .svg or .pdf file."
)
@WHERE_FLAGS
@READING_FLAGS
def info(file: str, plot: str | None, **flags: Any) -> None:
    """Describe the data, and count the itemsets at several supports."""
    if plot is not None and flags["truth"] is None:
        raise InputError("`plot` compares the scores with checked records: give `truth` too")
    description = dpfci.describe(file, **typed_flags(flags))
    if plot is not None:
        description.plot(plot)
    click.echo(as_flags(repr(description)))


@main.command()
@click.argument("file")
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@TOP_K_FLAG
@RUN_FLAGS
@READING_FLAGS
def mine(file: str, output: str | None, **flags: Any) -> None:
    """Find the itemsets.

    Without --output, a terminal gets a table of the leading ones, and a pipe gets them all.
    """
    target = target_of(output)
    report(dpfci.mine(file, output=target, **typed_flags(flags)), target, flags["top_k"])


@main.command()
@click.argument("file")
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@flag("--plot", "FIGURE", "Draw the distribution of the support in this .png, .svg or .pdf file.")
@WHERE_FLAGS
@READING_FLAGS
def explain(file: str, items: tuple[str, ...], plot: str | None, **flags: Any) -> None:
    """Give one itemset's probabilities, and why it is in or out.

    A terminal gets the ten likeliest of the transactions that may hold it, and a pipe gets them all.
    """
    why = dpfci.explain(file, items, **typed_flags(flags))
    if plot is not None:
        why.plot(plot)
    click.echo(as_flags(why.to_text() if sys.stdout.isatty() else why.to_text(transactions=None)))
