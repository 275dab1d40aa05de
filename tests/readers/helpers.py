import ast
import re

import numpy as np

TRAFFIC = [(set("abcd"), 0.9), (set("abc"), 0.6), (set("abc"), 0.7), (set("abcd"), 0.9)]
SCORES = [{"cat": 0.9, "dog": 0.25}, {"dog": 0.5}, {"cat": 1.0, "owl": 0.125}]


def contents(database):
    """Rows as dicts, as (set, probability), or as (dict, probability). Checks what a Database promises."""
    labels = database.labels.to_pylist()
    assert labels == sorted(set(labels))
    assert str(database.labels.type) in ("string", "int64")
    assert database.offsets[0] == 0
    assert database.offsets[-1] == len(database.items)
    assert len(database.row_probabilities) == len(database.offsets) - 1
    assert ((database.row_probabilities >= 0) & (database.row_probabilities <= 1)).all()
    assert database.row_ids is None or len(database.row_ids) == len(database)
    chances = database.item_probabilities
    typed = [
        (database.offsets, np.int64),
        (database.items, np.int32),
        (database.row_probabilities, np.float64),
    ]
    if chances is not None:
        typed.append((chances, np.float64))
        assert ((chances > 0) & (chances <= 1)).all()
    for array, dtype in typed:
        assert array.dtype == dtype
        assert array.flags.c_contiguous
        assert not array.flags.writeable
    assert (database.items >= 0).all()
    rows = []
    for row in range(len(database.row_probabilities)):
        entries = slice(*database.offsets[row : row + 2])
        items = [labels[code] for code in database.items[entries]]
        assert len(set(items)) == len(items)
        if chances is None:
            rows.append((set(items), float(database.row_probabilities[row])))
        else:
            rows.append(dict(zip(items, chances[entries].tolist(), strict=True)))
    if chances is not None and (database.row_probabilities < 1).any():
        return list(zip(rows, database.row_probabilities.tolist(), strict=True))
    return rows


def records_of(database):
    """As the oracle takes them: each a list of versions, which are (weight, {item: probability})."""
    records = [[] for _ in range(len(database))]
    for record, row, weight in zip(
        database.records, contents(database), database.row_probabilities, strict=True
    ):
        items = row[0] if isinstance(row, tuple) else row
        records[record].append((weight, items if isinstance(items, dict) else dict.fromkeys(items, 1)))
    return records


def groups_of(database):
    groups = {}
    for label, group in zip(
        database.labels.to_pylist(),
        [] if database.rival_groups is None else database.rival_groups,
        strict=False,
    ):
        groups.setdefault(group, []).append(label)
    return sorted(labels for group, labels in groups.items() if group >= 0)


def advice_in(message):
    """The options of each reading that a message offers."""
    calls = (
        ast.parse(f"f({options})", mode="eval").body for options in re.findall(r"`(\w+=[^`]*)`", message)
    )
    return [{each.arg: ast.literal_eval(each.value) for each in call.keywords} for call in calls]


def certain(*rows):
    return [(set(row), 1.0) for row in rows]
