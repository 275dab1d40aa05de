"""`mine_rules` takes data, and gives its rules."""

from __future__ import annotations

from typing import Any

from dpfci.api.foreground import foreground
from dpfci.api.mining import mine
from dpfci.api.request import codes
from dpfci.api.rule_request import RULE_CHECKS, rule_options
from dpfci.api.sources import RunContext
from dpfci.api.staging import stage
from dpfci.engines.kinds import BY_EXPECTED_SUPPORT
from dpfci.errors import InputError
from dpfci.readers.options import ReadOptions
from dpfci.results.rules import Rules


def mine_rules(
    data: Any,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    **options: Any,
) -> Rules:
    """Mine, and form the rules. The options are those of `mine` and `Result.rules`. `output` gets rules.

    With a `consequent` it mines the frequent itemsets, unless a `kind` is given, and so finds all its rules.
    """
    asked = {name: options.pop(name) for name in RULE_CHECKS if name in options}
    targets = rule_options(**asked).consequent
    asked["consequent"] = targets or None  # An iterator can be read only once.
    if targets and options.get("kind") is None:
        options["kind"] = BY_EXPECTED_SUPPORT.name
    if asked.get("min_rule_probability") is not None and options.get("min_expected_support") is not None:
        raise InputError(
            "a rule's probability needs a support to reach: give `min_support` in place of "
            "`min_expected_support`, or leave out `min_rule_probability`"
        )
    options |= {"min_support": min_support, "min_probability": min_probability}
    mining, reading, output = stage(mine_rules, [data], options, RULE_CHECKS)
    with foreground(), RunContext.taken_from(mining) as context:
        database = context.open(data, ReadOptions.of(reading))
        wanted = set(codes(database, "consequent", targets))
        if wanted.intersection(codes(database, "exclude", mining.get("exclude", ()))):
            raise InputError("`consequent` and `exclude` name the same item, so no rule could lead to it")
        if len(wanted) == 1:
            mining["include"] = (*mining.get("include", ()), targets[0])
        rules = mine(database, **context.again, **mining).rules(**asked)
    if output is not None:
        rules.write(output)
    return rules
