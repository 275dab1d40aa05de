"""These commands go on from itemsets to findings."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

import click

import dpfci
from dpfci.cli.flags import (
    DEFINITION_FLAGS,
    OUTPUT_FLAGS,
    READING_FLAGS,
    RUN_FLAGS,
    SUPPORT_FLAGS,
    TOP_K_FLAG,
    WHERE_FLAGS,
    flag,
    flags_of,
    switch_or_name,
)
from dpfci.cli.program import deliver, main, report, target_of, typed_flags
from dpfci.errors import InputError

_COMPARISON_FLAGS = flags_of(
    flag("--by", "COLUMN", "The column of the groups. It is no item."),
    flag("--by-file", "FILE", "In its place: a file with each transaction's group on a line.", type=Path),
    flag(
        "--outcome",
        "COLUMN",
        "In its place: a column of numbers. As false: the numbers in --by are groups.",
        callback=switch_or_name,
    ),
    flag("--strata", "COLUMN", "Compare within the values of this column. Repeatable.", multiple=True),
    flag(
        "--blocks",
        "COLUMN",
        "Transactions with the same value here depend on one another. As false: none do.",
        callback=switch_or_name,
    ),
    flag("--permutations", "N", "How often the groups are shuffled. [1000]", type=int),
)


@main.command()
@click.argument("file")
@flag("-c --min-confidence", "C", "The least confidence of a rule. [0.8]")
@flag("--alpha", "A", "Only rules in which every item of the antecedent counts beyond chance. Try 0.05.")
@flag("-k --top-k", "K", "Only the K rules of highest leverage; --min-support is then optional.", type=int)
@flag("--antecedent", "ITEM", "Only the rules whose antecedent holds this item. Repeatable.", multiple=True)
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
        report(dpfci.mine_rules(file, output=target, **given), target, flags["top_k"])
    else:
        title = given.pop("title", None)
        taken = [*READING, *RULE_CHECKS, *["min_support"] * ("min_rule_probability" in given)]
        check_exclusive(data=data, **{name: given[name] for name in given if name not in taken})
        check_destination([file, data, flags["truth"]], target, None, title)
        if not isinstance(stored := dpfci.read_result(file), dpfci.Result):
            raise InputError(f"{file} holds no frequent itemsets: rules need a result of mine")
        deliver(stored.rules(data=data, **given), target, title=title)


@main.command()
@click.argument("file")
@_COMPARISON_FLAGS
@flag("--alpha", "A", "The greatest adjusted p-value that is kept. [0.05]")
@click.option("--distinct", is_flag=True, default=None, help="Drop the findings that earlier ones explain.")
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@TOP_K_FLAG
@RUN_FLAGS
@READING_FLAGS
def contrast(file: str, output: str | None, **flags: Any) -> None:
    """Find the itemsets that set groups apart, with p-values adjusted over all that were searched."""
    target, given = target_of(output), _with_groups(typed_flags(flags))
    if "by" not in given and not given.get("outcome"):
        raise InputError(
            "give `by`, the column of the groups, or `by_file`; or `outcome`, a column of numbers"
        )
    report(dpfci.contrast(file, output=target, **given), target)


@main.command()
@click.argument("result")
@click.argument("file")
@flag("-s --min-support", "N", "For itemsets or rules: the support to reach in FILE. [the result's]")
@flag("-p --min-probability", "P", "For itemsets: how probably. [the result's]")
@WHERE_FLAGS
@_COMPARISON_FLAGS
@flag("--seed", "N", "For a contrast: the seed of the permutations. [0]", type=int)
@OUTPUT_FLAGS
@READING_FLAGS
def evaluate(result: str, file: str, output: str | None, title: str | None, **flags: Any) -> None:
    """Give the values of a stored RESULT's rows on the other data in FILE."""
    from dpfci.api.mining import check_destination
    from dpfci.api.request import READING
    from dpfci.api.sources import WHERE

    target, given = target_of(output), _with_groups(typed_flags(flags))
    check_destination([result, file, flags["by_file"], flags["truth"]], target, None, title)
    stored = dpfci.read_result(result)
    for name in given:
        if name not in (*inspect.signature(stored.evaluate).parameters, *WHERE, *READING):
            what = "itemsets" if isinstance(stored, dpfci.Result) else type(stored).__name__.lower()
            raise InputError(f"`{name}` has no meaning for the {what} in {result}")
    deliver(stored.evaluate(file, **given), target, title=title)


@main.command()
@click.argument("result")
@click.argument("file")
@flag(
    "-o --output",
    "PATH",
    "A .npz file for scipy.sparse; or a .parquet, .csv, .jsonl or .txt file, or a FOLDER/.",
)
@WHERE_FLAGS
@READING_FLAGS
def transform(result: str, file: str, output: str | None, **flags: Any) -> None:
    """Give the probability that each transaction of FILE holds each itemset of a RESULT.

    A .npz file gets the matrix, transactions by itemsets. Anything else gets a row for each value above 0.
    """
    from dpfci.api.feature_table import FeatureTable, is_matrix_file
    from dpfci.api.mining import check_destination
    from dpfci.api.sources import RunContext
    from dpfci.results.formats import is_report

    target = target_of(output)
    if not is_matrix_file(target):
        if is_report(target):
            raise InputError("features are the transactions' own data, which no report holds: write a .csv")
        check_destination([result, file, flags["truth"]], target, None)
    options = typed_flags(flags)
    with RunContext.taken_from(options) as context:
        deliver(FeatureTable(dpfci.read_result(result), context, file, **options), target)


def _with_groups(given: dict[str, Any]) -> dict[str, Any]:
    """In Python, `by` takes the path too."""
    from dpfci.api.request import check_exclusive

    check_exclusive(by=given.get("by"), by_file=given.get("by_file"))
    return {"by" if name == "by_file" else name: value for name, value in given.items()}
