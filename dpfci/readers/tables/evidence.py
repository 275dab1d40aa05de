"""The claims that layouts make on a table, and the tests of a column that several of them use.

A layout sees the roles that options and names gave, but no other layout's claims: `layouts` weighs them.
"""

from __future__ import annotations

import enum
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.readers import reading as usual
from dpfci.readers.reading import plain
from dpfci.readers.tables.roles import Roles
from dpfci.readers.tables.sheet import Column

ID = "(id|no|nr|num|number|code|key|ref)"
"""The end of the name of a column of ids."""
LOOKED_AT, HEAD = 30, 200
"""The columns that are searched for a role, and the rows whose cells are compared."""


FEW = 5


class Weight(enum.IntEnum):
    WEAK = 0
    """Worth offering, but never taken unasked."""
    FAIR = 1
    """Taken if nothing else is claimed."""
    STRONG = 2
    """Puts all lesser claims aside."""


class Claim(NamedTuple):
    weight: Weight
    condition: str
    """Completes `Pass these options if ...`."""
    options: dict[str, Any]
    """What the user has to confirm, beside the layout."""


def set_aside(roles: Roles, columns: list[Column]) -> dict[str, Any]:
    """The options by which some columns give no items. The first names the rows, if it can."""
    ids = [column for column in columns[:1] if not roles.key and names_rows(column) and not is_plural(column)]
    ignored = [column.name for column in columns if column not in ids]
    return ({"transaction": ids[0].name} if ids else {}) | ({"ignore": ignored} if ignored else {})


def holds_labels(column: Column) -> bool:
    return column.content in ("words", "numbers")


def is_fractional(column: Column) -> bool:
    values = column.cells.values
    return values is not None and bool((values != np.floor(values)).any())


def is_mistyped(column: Column) -> bool:
    """Whether numbers are probabilities but for a few, which the reader of the column will point out."""
    return (
        column.content == "numbers"
        and column.cells.values is not None
        and nearly_all_probabilities(column.cells.values)
    )


def nearly_all_probabilities(values: NDArray[np.float64]) -> bool:
    """Of values other than 0. Among a handful, one may be out; and two among a dozen."""
    fractions, others = (
        np.count_nonzero((values > 0) & (values < 1)),
        np.count_nonzero((values > 1) | (values < 0)),
    )
    return bool(fractions >= others <= max(1, min(2, len(values) / 6), len(values) / 10))


def names_rows(column: Column) -> bool:
    """Whether each row has a value of its own. So may a few small amounts, by chance."""
    if (
        not column.readable
        or len(column.cells.rows if column.content == "numbers" else column.values) + 1 < column.height
    ):
        return False
    labels = column.encoded.labels
    if len(labels) < column.height:
        return False
    if column.content == "words" or column.height > FEW or re.search(f"{ID}$", plain(column.name)):
        return True
    return bool((column.numbers() >= 10).all())


def zeros(columns: list[Column]) -> float:
    """The share of the cells that are 0 or empty, in the columns of numbers."""
    shares = [1 - len(column.cells.rows) / column.height for column in columns if column.content != "words"]
    return sum(shares) / max(len(shares), 1)


def is_plural(column: Column) -> bool:
    return plain(column.name) in usual.LISTS | usual.LISTS_OR_IDS


def separated(column: Column) -> bool:
    """Whether a cell might list several items."""
    labels = column.encoded.labels
    return pa.types.is_string(labels.type) and pc.match_substring_regex(labels, r"[\s,;|]").true_count > 0
