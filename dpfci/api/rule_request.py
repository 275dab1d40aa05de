"""The options of rules are checked before any data is read, and then settled against a result."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from dpfci.api.request import CHECKS, labels, probability, whole
from dpfci.errors import InputError
from dpfci.results.provenance import Provenance
from dpfci.results.rules import RuleOptions


def _lift(name: str, value: Any) -> float:
    try:
        number = float(value) if isinstance(value, str | numbers.Real) and not isinstance(value, bool) else -1
    except (ValueError, OverflowError):
        number = -1
    if not 0 <= number < math.inf:
        raise InputError(f"`{name}` must be a number, 0 or more, such as 1.5, not {value!r}")
    return number


def _side(name: str, value: Any) -> tuple[Any, ...]:
    if not (items := labels(name, value)):
        raise InputError(f"`{name}` is empty: name at least one item, or leave it out")
    return tuple(dict.fromkeys(item if isinstance(item, str) else int(item) for item in items))


RULE_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "min_confidence": probability,
    "antecedent": _side,
    "consequent": _side,
    "max_consequent": whole,
    "min_lift": _lift,
    "min_improvement": probability,
    "min_rule_probability": probability,
    "alpha": probability,
    "top_k": whole,
}


def rule_options(**options: Any) -> RuleOptions:
    """Check the options. None lifts a limit, but for that on the confidence."""
    checked = {
        name: RULE_CHECKS[name](name, value)
        for name, value in options.items()
        if value is not None or name == "min_confidence"
    }
    if set(map(str, checked.get("antecedent", ()))).intersection(map(str, checked.get("consequent", ()))):
        raise InputError("`antecedent` and `consequent` name the same item, which no rule has on both sides")
    return RuleOptions(
        **checked | {"max_consequent": None} if options.get("max_consequent", 1) is None else checked
    )


def support_count(min_support: Any, records: int) -> int:
    """Return a count of records, from a count or a share."""
    support = CHECKS["min_support"]("min_support", min_support)
    return max(1, math.ceil(support * records)) if isinstance(support, Fraction) else int(support)


def mined_support(source: Provenance | None, purpose: str) -> int:
    """Return the `min_support` of a result."""
    if source is None or source.options["min_expected_support"] is not None:
        cause = "was mined by expected support" if source else "comes from a file that does not keep it"
        raise InputError(f"{purpose} needs a support to reach, and this result {cause}: give `min_support`")
    return int(source.options["min_support"])


def with_support(
    options: RuleOptions, min_support: Any, source: Provenance | None, records: int
) -> RuleOptions:
    """Return the options with the support that a rule's probability is about."""
    if options.min_rule_probability is None:
        if min_support is not None:
            raise InputError(
                "here `min_support` is only the support in a rule's probability: give `min_rule_probability` "
                "too, or leave it out"
            )
        return options
    if min_support is None:
        return replace(options, min_support=mined_support(source, "a rule's probability"))
    return replace(options, min_support=support_count(min_support, records))
