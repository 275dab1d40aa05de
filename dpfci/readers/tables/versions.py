"""Ids that repeat across rows with probabilities, which may be rival versions of one record."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from dpfci.readers.advice import Choice
from dpfci.readers.rivals import versions_doubt
from dpfci.readers.score_sums import Scores
from dpfci.readers.tables.evidence import LOOKED_AT, is_fractional
from dpfci.readers.tables.keys import Key, first_of_each
from dpfci.readers.tables.roles import Roles, listed
from dpfci.readers.tables.sheet import MISSING, Column

ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uid|uuid|no|nr|key)(?:$|_[a-z0-9]$)|^(?:record|entity|person|mention|xtuple)(?:id)?$)"
    r"|[a-z](?:Id|ID|No)$"
)
_MANY_IDS, _FEW_VERSIONS = 8, 5


def ask_about_repeats(
    roles: Roles, weights: NDArray[np.float64], further: Iterable[Choice] | None = None
) -> None:
    """Stop at the rows' own ids, a column named like ids, or one whose sums stay within 1 beyond chance.

    With `further` choices the layout is still open, so repeats may mean a long table: then only the rows' own
    ids and sums within 1 count.
    """
    if roles.reading.alternatives is not None:
        return
    long = roles.reading.layout == "long"
    if roles.key and roles.key.repeats and not long:
        option = roles.key.names[0] if len(roles.transaction) == 1 else True
        raise versions_doubt(
            roles.sheet.name, f"the ids in {listed(roles.transaction)}", option, further or ()
        )
    columns = [*roles.index, *(column for column in roles.others[:LOOKED_AT] if column not in roles.cuts)]
    for column in columns:
        if not column.readable or (column not in roles.index and not _may_be_ids(column, weights)):
            continue
        codes = _by_transaction(column, roles.key) if long and roles.key else column.encoded.codes
        known = codes != MISSING
        scores = Scores(codes[known], np.zeros(known.sum(), np.intp), weights[known], 1)
        few_each = (
            _MANY_IDS <= len(scores.sums) >= len(codes) / _FEW_VERSIONS and not long and further is None
        )
        called = ID_NAME.search(str(column.name)) and scores.meetings and (few_each or scores.within_one)
        if called or scores.kept_within_one(len(columns)):
            ids = f"the ids in {column.name or 'index'!r}"
            raise versions_doubt(roles.sheet.name, ids, column.name or True, further or ())


def _may_be_ids(column: Column, weights: NDArray[np.float64]) -> bool:
    """Unless its name says so, only if it has values enough for each to have a sum within 1."""
    if ID_NAME.search(str(column.name)):
        return True
    whole = column.content == "words" or (column.content == "numbers" and not is_fractional(column))
    return whole and 1.05 * len(column.encoded.labels) >= weights.sum()


def _by_transaction(column: Column, key: Key) -> NDArray[np.int32]:
    """Of a long table. A column that varies within a transaction names no records."""
    codes = first_of_each(key.codes, column.encoded.codes)
    return (
        codes if (codes[key.codes] == column.encoded.codes).all() else np.full(len(codes), MISSING, np.int32)
    )
