"""`mine_rules` takes data, and gives its rules."""

from __future__ import annotations

from typing import Any

from dpfci.api.foreground import foreground
from dpfci.api.mining import mine
from dpfci.api.request import CHECKS, Request, codes
from dpfci.api.result import Result
from dpfci.api.rule_request import RULE_CHECKS, rule_options
from dpfci.api.rule_table import Rules
from dpfci.api.sources import RunContext
from dpfci.api.staging import check_rounds, stage
from dpfci.database.base import AnyDatabase
from dpfci.engines.kinds import BY_EXPECTED_SUPPORT
from dpfci.errors import InputError
from dpfci.readers.options import ReadOptions
from dpfci.results.rules import RuleOptions
from dpfci.results.sinks import open_sink


def mine_rules(
    data: Any,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    **options: Any,
) -> Rules:
    """Mine, and form the rules. The options are those of `mine` and `Result.rules`. `output` gets rules.

    With `antecedent`, `consequent`, `alpha` or `top_k` it mines the frequent itemsets, unless a `kind` is
    given, so that no such rule is missed. `top_k` counts rules, and needs no `min_support`.
    """
    asked = {name: options.pop(name) for name in RULE_CHECKS if name in options}
    wanted = rule_options(**asked)
    # An iterator can be read only once.
    asked |= {"antecedent": wanted.antecedent or None, "consequent": wanted.consequent or None}
    options |= {"min_support": min_support, "min_probability": min_probability}
    in_rounds = wanted.top_k and min_support is None and options.get("min_expected_support") is None
    if in_rounds:
        for name in ("kind", "method", "min_probability", "min_rule_probability", "checkpoint"):
            if (options | asked).get(name) is not None:
                raise InputError(f"`{name}` needs a support: give `min_support` too, or leave it out")
        options["min_expected_support"] = 1
    needs_all = wanted.antecedent or wanted.consequent or wanted.top_k or wanted.alpha is not None
    if needs_all and options.get("kind") is None:
        options["kind"] = BY_EXPECTED_SUPPORT.name
    if wanted.min_rule_probability is not None and options.get("min_expected_support") is not None:
        raise InputError(
            "a rule's probability needs a support to reach: give `min_support` in place of "
            "`min_expected_support`, or leave out `min_rule_probability`"
        )
    mining, reading, deliver = stage(mine_rules, [data], options, RULE_CHECKS)
    held = (*wanted.antecedent, *(wanted.consequent if len(wanted.consequent) == 1 else ()))
    mining["include"] = (*mining.get("include", ()), *held)
    if in_rounds:
        check_rounds(mining)
    with foreground(), RunContext.taken_from(mining) as context:
        database = context.open(data, ReadOptions.of(reading))
        _refuse_excluded(database, wanted, mining.get("exclude", ()))
        if in_rounds:
            rules = _best_rules(database, context, mining, asked)
        else:
            rules = mine(database, **context.again, **mining).rules(**asked)
    return deliver(rules)


def _refuse_excluded(database: AnyDatabase, wanted: RuleOptions, excluded: Any) -> None:
    for side in ("antecedent", "consequent"):
        if set(codes(database, side, getattr(wanted, side))) & set(codes(database, "exclude", excluded)):
            raise InputError(f"`{side}` and `exclude` name the same item, so no rule could hold it")


def _best_rules(
    database: AnyDatabase, context: RunContext, mining: dict[str, Any], asked: dict[str, Any]
) -> Rules:
    """Lower the support until no further rule can have the leverage of the last of the best."""
    from dpfci.findings.candidates import rounds

    search = Request.of(**{name: mining.get(name) for name in CHECKS}).options(database)
    for searched in rounds(database, search, context.execution.executor_factory, every_split=False):
        with open_sink(None, database, searched.options) as sink:
            sink.add(searched.found)
            rules = Result(sink.finish(), database, searched.limits).rules(**asked)
        if len(rules) == asked["top_k"] and rules[-1]["leverage"] >= searched.least:
            break
    return rules
