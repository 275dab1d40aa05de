"""These commands mine itemsets and look at them."""

from __future__ import annotations

import sys
from typing import Any

import click

import dpfci
from dpfci.cli.flags import DEFINITION_FLAGS, READING_FLAGS, RUN_FLAGS, SUPPORT_FLAGS, WHERE_FLAGS, flag
from dpfci.cli.program import TERMINAL_ROWS, as_flags, main, report, say, target_of, typed_flags
from dpfci.errors import InputError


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
@RUN_FLAGS
@READING_FLAGS
def mine(file: str, output: str | None, **flags: Any) -> None:
    """Find the itemsets.

    Without --output, a terminal gets a table of the leading ones, and a pipe gets them all.
    """
    target = target_of(output)
    report(dpfci.mine(file, output=target, **typed_flags(flags)), target, flags["top_k"] or TERMINAL_ROWS)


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


@main.command()
@click.argument("result")
@flag("-o --output", "FIGURE", "A .png, .svg or .pdf file.", required=True)
@flag("--top", "N", "How many itemsets to draw. [20]", type=int)
def plot(result: str, output: str, **flags: Any) -> None:
    """Draw the leading itemsets of a RESULT that mine or contrast wrote."""
    dpfci.read_result(result).plot(output, **typed_flags(flags))
    say(f"drawn in {output}")
