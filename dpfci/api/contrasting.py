"""`contrast` takes data and its groups, and finds the itemsets that set the groups apart."""

from __future__ import annotations

import os
from typing import Any

from dpfci.api.comparison import Comparison
from dpfci.api.contrast_table import Contrast, Significance, tested
from dpfci.api.foreground import foreground
from dpfci.api.mining import mine
from dpfci.api.sources import RunContext
from dpfci.api.staging import stage
from dpfci.readers.options import ReadOptions


def contrast(
    data: Any,
    by: Any = None,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    *,
    outcome: Any = None,
    strata: Any = None,
    blocks: Any = None,
    permutations: int = Significance.permutations,
    alpha: float = Significance.alpha,
    distinct: bool = False,
    **options: Any,
) -> Contrast:
    """Mine without the groups, and keep the itemsets that are commoner in one of them than chance explains.

    If the groups have nothing to do with the items, the chance of any finding at all is `alpha` at most.

    Args:
        data: A `Database`, a path, a frame, a matrix or a list of rows.
        by: The column of the groups, which is then no item; or the group of each transaction, as a list or
            as the `pathlib.Path` of a file with one on each line.
        outcome: In place of `by`, a column of numbers. The itemsets go with a high or a low mean of it.
        strata: Columns to hold fixed. The groups are compared, and shuffled, within their values.
        blocks: A column whose transactions depend on one another, such as a subject. They are shuffled
            together. False says that all are independent.
        permutations: How often the groups are shuffled. The least p-value is 1 / (1 + permutations).
        alpha: The greatest adjusted p-value that is kept.
        distinct: Keeps a finding only if it still stands out when those before it are accounted for.
        options: Those of `mine`. `seed` also decides the permutations, and `output` gets the findings.
    """
    options |= {"min_support": min_support, "min_probability": min_probability}
    comparison = Comparison(by, outcome, strata, blocks)
    files = [own for own in vars(comparison).values() if isinstance(own, os.PathLike)]
    mining, reading, deliver = stage(contrast, [data, *files], options)
    test = Significance.of(permutations, alpha, mining.get("seed", Significance.seed), distinct)
    with foreground(), RunContext.taken_from(mining) as context:
        compared = comparison.settled(context, data, ReadOptions.of(reading))
        searched = mine(compared.database, **context.again, **mining)
        contents = tested(searched, comparison, compared, test, mining.get("progress"))
    return deliver(Contrast(contents, note="; ".join(searched._remarks())))
