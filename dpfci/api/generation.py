"""`generate` makes synthetic data."""

from __future__ import annotations

import os
from typing import IO

from dpfci.api.database import Database
from dpfci.generator.synthetic import Synthetic


def generate(
    name: str,
    *,
    mean: float | None = None,
    variance: float | None = None,
    distribution: str = "gaussian",
    on: str | None = None,
    alternatives: int | None = None,
    exclusive: int | None = None,
    seed: int = 0,
    output: str | os.PathLike[str] | IO[bytes] | None = None,
) -> Database | None:
    """Make a database in the IBM Quest model, with probabilities `on` "rows", "items" or "both".

    `T20I10D30KP40` has rows of mean length 20, patterns of mean length 10, 30,000 rows and 40 items.
    The rows depend on the name and seed alone. A probability outside (0, 1] is drawn again.
    `alternatives=k` makes each k rows the versions of a record, and `exclusive=k` each k items rivals. These
    bring probabilities on rows and on items. With no option, the rows have them.
    With `output`, it is written in bounded memory instead: to a text file (`.gz` too), a binary stream, or
    a folder of parts, whose name ends in a slash.
    """
    synthetic = Synthetic(
        name, on, seed, alternatives, exclusive, mean=mean, variance=variance, distribution=distribution
    )
    if output is None:
        return Database.sharing(synthetic.database())
    synthetic.write(output)
    return None
