"""The commands that go on from itemsets to findings."""

from __future__ import annotations

from typing import Any

import click

import dpfci
from dpfci.cli.flags import DEFINITION_FLAGS, READING_FLAGS, RUN_FLAGS, SUPPORT_FLAGS, flag
from dpfci.cli.program import TERMINAL_ROWS, main, report, target_of, typed_flags


@main.command()
@click.argument("file")
@flag("-c --min-confidence", "C", "The least confidence of a rule. [0.8]")
@flag(
    "--consequent", "ITEM", "All the rules that lead to this item, and no others. Repeatable.", multiple=True
)
@flag("--max-consequent", "N", "The most items in a consequent. [1]", type=int)
@flag("--min-lift", "L", "The least lift of a rule.")
@flag("--min-improvement", "G", "The least gain in confidence over each rule with a part of the antecedent.")
@flag(
    "--min-rule-probability", "P", "How probably a rule must reach support and confidence; 0 only shows it."
)
@flag("--data", "DATA", "Mine nothing: FILE is a result that mine wrote from this data.")
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@RUN_FLAGS
@READING_FLAGS
def rules(file: str, data: str | None, output: str | None, **flags: Any) -> None:
    """Find the itemsets, and form association rules from them."""
    from dpfci.api.mining import check_destination
    from dpfci.api.request import READING, check_exclusive
    from dpfci.api.rule_request import RULE_CHECKS

    target, given = target_of(output), typed_flags(flags)
    if data is None:
        formed = dpfci.mine_rules(file, output=target, **given)
    else:
        taken = [*READING, *RULE_CHECKS, *["min_support"] * ("min_rule_probability" in given)]
        check_exclusive(data=data, **{name: given[name] for name in given if name not in taken})
        check_destination([file, data], target, None)
        formed = dpfci.read_result(file).rules(data=data, **given)
        if target is not None:
            formed.write(target)
    report(formed, target, TERMINAL_ROWS)
