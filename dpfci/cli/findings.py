"""The commands that go on from itemsets to findings."""

from __future__ import annotations

from typing import Any

import click

import dpfci
from dpfci.cli.flags import DEFINITION_FLAGS, READING_FLAGS, RUN_FLAGS, SUPPORT_FLAGS, flag
from dpfci.cli.program import TERMINAL_ROWS, main, report, say, target_of, typed_flags


@main.command()
@click.argument("file")
@flag("-c --min-confidence", "C", "The least confidence of a rule. [0.8]", default="0.8")
@flag("--data", "DATA", "Mine nothing: FILE is a result that mine wrote from this data.")
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@RUN_FLAGS
@READING_FLAGS
def rules(file: str, min_confidence: str, data: str | None, output: str | None, **flags: Any) -> None:
    """Find the itemsets, and form association rules from them."""
    from dpfci.api.mining import check_destination
    from dpfci.api.request import READING, check_exclusive, probability

    confidence, target, given = (
        probability("min_confidence", min_confidence),
        target_of(output),
        typed_flags(flags),
    )
    check_destination([file, data], target, flags["checkpoint"])
    if data is None:
        result = dpfci.mine(file, **given)
        say(result.summary())
        formed = result.rules(confidence)
    else:
        check_exclusive(data=data, **{name: given[name] for name in given if name not in READING})
        formed = dpfci.read_result(file).rules(confidence, dpfci.read(data, **given))
    if target is not None:
        formed.write(target)
    report(formed, target, TERMINAL_ROWS)
