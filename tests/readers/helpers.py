import ast
import re

import numpy as np

TRAFFIC = [(set("abcd"), 0.9), (set("abc"), 0.6), (set("abc"), 0.7), (set("abcd"), 0.9)]
SCORES = [{"cat": 0.9, "dog": 0.25}, {"dog": 0.5}, {"cat": 1.0, "owl": 0.125}]


def contents(database):
    """Dicts for item probabilities, else (set, probability) pairs. Checks what a Database promises."""
    labels = database.labels.to_pylist()
    assert labels == sorted(set(labels))
    assert str(database.labels.type) in ("string", "int64")
    assert database.offsets[0] == 0
    assert database.offsets[-1] == len(database.items)
    assert len(database.row_probabilities) == len(database)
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
        assert (database.row_probabilities == 1).all()
    for array, dtype in typed:
        assert array.dtype == dtype
        assert array.flags.c_contiguous
        assert not array.flags.writeable
    assert (database.items >= 0).all()
    rows = []
    for row in range(len(database)):
        entries = slice(*database.offsets[row : row + 2])
        items = [labels[code] for code in database.items[entries]]
        assert len(set(items)) == len(items)
        if chances is None:
            rows.append((set(items), float(database.row_probabilities[row])))
        else:
            rows.append(dict(zip(items, chances[entries].tolist(), strict=True)))
    return rows


def advice_in(message):
    """The options of each reading that a message offers."""
    calls = (
        ast.parse(f"f({options})", mode="eval").body for options in re.findall(r"`(\w+=[^`]*)`", message)
    )
    return [{each.arg: ast.literal_eval(each.value) for each in call.keywords} for call in calls]


def certain(*rows):
    return [(set(row), 1.0) for row in rows]
