"""These commands choose from a stored table, and draw it."""

from __future__ import annotations

from typing import Any

import click

import dpfci
from dpfci.cli.flags import NARROWING_FLAGS, OUTPUT_FLAGS, flag
from dpfci.cli.program import deliver, main, say, target_of, typed_flags


@main.command()
@click.argument("result")
@flag("--where", "CONDITION", "Only the rows that meet this, such as 'lift > 2'. Repeatable.", multiple=True)
@NARROWING_FLAGS
@flag("--sort", "COLUMN", "Order the rows by this column. Repeatable.", multiple=True)
@click.option("--descending", is_flag=True, help="Sort the highest values first.")
@flag("--top", "N", "Keep only the N leading rows.", type=click.IntRange(1))
@OUTPUT_FLAGS
def select(
    result: str,
    where: tuple[str, ...],
    sort: tuple[str, ...],
    descending: bool,
    top: int | None,
    output: str | None,
    title: str | None,
    **flags: Any,
) -> None:
    """Filter, sort and cut the rows of a stored RESULT, or write it in another format."""
    from dpfci.api.mining import check_destination

    target, given = target_of(output), typed_flags(flags)
    check_destination([result], target, None, title)
    table = dpfci.read_result(result)
    if where or given:
        table = table.filter(*where, **given)
    if sort or descending:
        table = table.sort(*sort, descending=descending)
    deliver(table if top is None else table.top(top), target, title=title)


@main.command()
@click.argument("result")
@flag("-o --output", "FIGURE", "A .png, .svg or .pdf picture, or an .html report.", required=True)
@flag("--top", "N", "How many rows to show. [20 in a picture, and all in a report]", type=int)
@flag("--min-length", "N", "Only itemsets of at least N items. [2 in a picture of mine's result]", type=int)
@flag("--title", "TEXT", "The title of the picture or report.")
def plot(result: str, output: str, **flags: Any) -> None:
    """Draw the leading rows of a stored RESULT, or make its report."""
    table = dpfci.read_result(result)
    if output.lower().endswith((".html", ".htm")):
        table = table if flags["min_length"] is None else table.filter(min_length=flags["min_length"])
        (table if flags["top"] is None else table.top(flags["top"])).write(output, title=flags["title"])
    else:
        table.plot(output, **typed_flags(flags))
    say(f"drawn in {output}")
