"""Ids that repeat across rows with probabilities may mark rival versions of one record."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dpfci.readers.cells import FILE_NAME
from dpfci.readers.codes import MISSING, first_rows
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.claims import LOOKED_AT
from dpfci.readers.infer.evidence import Field, Key
from dpfci.readers.infer.roles import Roles, titles
from dpfci.readers.infer.score_sums import Scores
from dpfci.readers.names import names_ids

_MANY_IDS, _FEW_VERSIONS = 8, 5


def versions_question(ids: str, option: Any, further: Iterable[Choice] | None = None) -> Question:
    return Question(
        None,
        f"{ids} repeat across rows that have probabilities, so they may be `alternatives`",
        Choice({"alternatives": option}, "at most one row of an id is true"),
        Choice({"alternatives": False}, "the rows are independent"),
        *further or (),
    )


def as_links(columns: Iterable[Any]) -> list[Choice]:
    """Offer `links` where just two columns are named like ids."""
    ids = [name for name in columns if names_ids(name) and name != "match_key"]
    return [Choice({"links": ids}, "each record has one true link at most")] if len(ids) == 2 else []


def _repeats(key: Key, transactions: Key | None) -> bool:
    return key.all_counts[1] < transactions.all_counts[1] if transactions else key.repeats


def ask_about_repeats(roles: Roles, scores: Field, further: list[Choice] | None = None) -> None:
    """Stop at the rows' ids, at a column named like ids, or at one whose sums stay within 1 beyond chance.

    With `further` choices the layout is still open, so repeats may mean a long table. Then only the rows' own
    ids and sums within 1 count.
    """
    weights, key = np.nan_to_num(scores.sample.numbers(), posinf=0).clip(0, 1), roles.key
    if roles.options.alternatives != () or roles.window or roles.links:
        return
    grouped = key if roles.layout == "long" else None
    if key and key.repeats and not grouped:
        option = key.names[0] if len(key.names) == 1 else True
        raise versions_question(f"the ids in {titles(key.fields)}", option, further)
    rows = first_rows(grouped.sample.codes) if grouped else np.arange(len(weights))
    fields = [*roles.index, *(own for own in roles.others[:LOOKED_AT] if own not in roles.cuts)]
    links = as_links(own.name for own in fields)
    for field in (own for own in fields if own.readable):
        named = names_ids(field.title)
        labels = field.holds_labels and (field.content == "words" or not field.stats.uneven)
        if not (named or labels or field in roles.index) or field.all_match(FILE_NAME):
            continue
        if not named and 1.05 * len(field.key.sample.labels) < weights[rows].sum():
            continue
        if grouped and Key([*grouped.fields, field]).sample_counts[1] > len(rows):
            continue  # A column that varies within a transaction names no records.
        codes = field.key.sample.codes[rows]
        known = codes != MISSING
        sums = Scores(codes[known], np.zeros(known.sum(), np.intp), weights[rows][known], 1)
        likely = named and (sums.meetings or _repeats(field.key, grouped))
        may_count = likely and not grouped and further is None
        few_each = may_count and field.key.distinct >= _MANY_IDS and field.key.rows_each <= _FEW_VERSIONS
        if few_each or (likely and sums.within_one) or sums.kept_within_one(len(fields)):
            raise versions_question(
                f"the ids in {field.name or 'index'!r}",
                field.name or True,
                [*links, *(further or ())],
            )
