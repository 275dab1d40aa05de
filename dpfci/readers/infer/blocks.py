"""A contrast takes its transactions as independent. A column may show that they are repeats of subjects."""

from __future__ import annotations

import math

import numpy as np

from dpfci.readers.codes import MISSING, Encoded, first_rows
from dpfci.readers.columns import Column
from dpfci.readers.infer.advice import Question
from dpfci.readers.infer.claims import LOOKED_AT
from dpfci.readers.infer.evidence import Field
from dpfci.readers.infer.roles import Roles
from dpfci.readers.names import PARTY, names_ids
from dpfci.wording import spelled

_FEWEST_BLOCKS, _CHANCE = 6, 1e-6


def ask_about_blocks(roles: Roles) -> None:
    """Stop at a column that repeats like a subject's id, and within which the group never changes."""
    compared, key = roles.by[0], roles.alternatives or (roles.key if roles.layout == "long" else None)
    parts = roles.transaction if not roles.window and (len(roles.transaction) > 1 or not key) else []
    fields = [*parts, *roles.index, *roles.context, *roles.ignored, *roles.others]
    fields = [own for own in fields if own.readable and own not in roles.by and own not in roles.cuts]
    named = [own for own in fields if names_ids(own.title) or own.is_like(f"{PARTY}|subj.*")]
    groups = compared.column.known()
    sizes = np.bincount(groups.codes + 1)[1:]
    shares = sizes / (sizes.sum() or 1)
    for field in dict.fromkeys(named + fields[:LOOKED_AT]):
        if not _decides(field.sample.known(), compared.sample.known()) or not field.holds_labels:
            continue
        ids = field.column.known()
        share = np.count_nonzero(ids.codes != MISSING) / len(ids.codes)
        transactions = share * (key.all_counts[1] if key else len(ids.codes))
        repeats, fewest = transactions - len(ids.labels), 0 if roles.options.outcome else 2 * len(shares)
        is_likely = repeats * math.log(max((shares * shares).sum(), _CHANCE)) < math.log(_CHANCE)
        if not (is_likely and 10 * repeats > transactions and len(ids.labels) >= max(fewest, _FEWEST_BLOCKS)):
            continue
        if _decides(ids, groups) and (field in named or not _is_measured(field, groups)):
            raise Question(
                None,
                f"{field.name or 'the index'!r} has {len(ids.labels):,} values that repeat, and "
                f"{compared.name!r} never changes within one. Pass {spelled({'blocks': field.name})} if the "
                "transactions of each depend on one another, as those of a subject do. Or pass "
                "`blocks=False` if all are independent",
            )


def _decides(ids: Encoded, groups: Encoded) -> bool:
    """Tell whether the rows with the same id all have the same group."""
    known = (ids.codes != MISSING) & (groups.codes != MISSING)
    codes, own = ids.codes[known], groups.codes[known]
    return bool((own[first_rows(codes)[codes]] == own).all())


def _is_measured(field: Field, groups: Encoded) -> bool:
    """Tell whether the groups are ranges of a number, such as an age, whose equal values lie scattered."""
    column: Column = field.column
    if field.content == "words" or field.stats.uneven:
        return field.content != "words"
    numbers, known = column.numbers(), groups.codes != MISSING
    in_order = groups.codes[known][np.argsort(numbers[known], kind="stable")]
    is_scattered = np.count_nonzero(np.diff(numbers)) > 2 * len(column.encoded.labels)
    return bool(is_scattered and np.count_nonzero(np.diff(in_order)) <= len(groups.labels))
