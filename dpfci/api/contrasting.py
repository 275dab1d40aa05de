"""`contrast` takes data and its groups, and finds the itemsets that set the groups apart."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from dpfci.api.contrast_table import Contrast, Significance, load_grouped, tested
from dpfci.api.foreground import foreground
from dpfci.api.mining import mine
from dpfci.api.staging import stage
from dpfci.readers.loading import load
from dpfci.readers.options import ReadOptions


def contrast(
    data: Any,
    by: Any,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    *,
    permutations: int = Significance.permutations,
    alpha: float = Significance.alpha,
    **options: Any,
) -> Contrast:
    """Mine without the groups, and keep the itemsets that are commoner in one of them than chance explains.

    If the groups have nothing to do with the items, the chance of any finding at all is `alpha` at most.

    Args:
        data: A `Database`, a path, a frame, a matrix or a list of rows.
        by: The column of the groups, which is then no item; or the group of each transaction, as a list or
            as the `pathlib.Path` of a file with one on each line.
        permutations: How often the groups are shuffled. The least p-value is 1 / (1 + permutations).
        alpha: The greatest adjusted p-value that is kept.
        options: Those of `mine`. `seed` also decides the permutations, and `output` gets the findings.
    """
    options |= {"min_support": min_support, "min_probability": min_probability}
    mining, reading, output = stage(contrast, [data, *[by] * isinstance(by, os.PathLike)], options)
    test = Significance.of(permutations, alpha, mining.get("seed", Significance.seed))
    with foreground():
        database, groups = load_grouped(partial(load, data), by, ReadOptions.of(reading))
    searched = mine(database, **mining)
    with foreground():
        contents = tested(searched, database, groups, by, test, mining.get("progress"))
    found = Contrast(contents, tuple(searched._remarks("")))
    if output is not None:
        found.write(output)
    return found
