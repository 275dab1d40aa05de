"""An empty result gets a note that says why it is empty."""

from __future__ import annotations

from dpfci.database.base import AnyDatabase
from dpfci.engines.options import Options
from dpfci.engines.values import SupportValues
from dpfci.results.labels import show


def why_empty(database: AnyDatabase, options: Options) -> str:
    """Name the option that left nothing, judging by the itemset that had the best chance."""
    if not database.item_counts.any():
        return "the data holds no items"
    if options.min_support > len(database):
        return f"`min_support` {options.min_support:,} is more than there are transactions"
    likeliest = options.include or (int(database.item_expected_supports.argmax()),)
    chances = database.holding(likeliest)[1]
    narrowing = [
        f"`{name}`"
        for name in ("min_length", "max_length", "include", "exclude")
        if getattr(options, name) != getattr(Options, name)
    ]
    if SupportValues(options, len(database)).is_frequent(chances):
        if narrowing:
            return f"some itemsets are frequent, but none that qualifies fits {' and '.join(narrowing)}"
        if options.traits.laxer:
            return (
                f"some itemsets are frequent, but none is likely enough to be {options.kind} as well: lower "
                f'`min_probability`, or try `kind="{options.traits.laxer}"`'
            )
    shown = show(database.labels[code].as_py() for code in likeliest)
    subject = f"`include` {shown}" if options.include else f"the commonest item, {shown},"
    fact = f"{subject} has an expected support of {chances.sum():,.6g}"
    if options.min_expected_support is not None:
        return f"{fact}: lower `min_expected_support`"
    return f"{fact}, against `min_support` {options.min_support:,}: lower that, or `min_probability`"
