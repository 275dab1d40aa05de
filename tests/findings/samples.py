"""Small data of every sort with patterns in it, both for dpfci and for the oracle."""

import numpy as np
import pandas as pd

import dpfci
from tests.findings.patterns import Data

SORTS = ["certain", "rows", "items", "versions", "rivals", "unknown"]


def drawn(sort, seed, rows=240, items=6):
    rng = np.random.default_rng(seed)
    held = rng.random((rows, items)) < rng.uniform(0.1, 0.5, items)
    for size in (2, 3, 4):
        held[np.ix_(rng.random(rows) < rng.uniform(0.05, 0.25), rng.choice(items, size, replace=False))] = (
            True
        )
    chances = held * (1.0 if sort in ("certain", "rows") else rng.uniform(0.7, 1, held.shape))
    weights, ids, rivals = None, None, []
    if sort == "rows":
        weights = rng.uniform(0.5, 1, rows)
    elif sort == "versions":
        weights, ids = np.tile([0.7, 0.25], rows // 2), np.arange(rows) // 2
    elif sort == "rivals":
        rivals = [["a", "b"]]
        chances[:, :2] /= np.maximum(chances[:, :2].sum(axis=1, keepdims=True), 1)
    elif sort == "unknown":
        chances[:, :3][rng.random((rows, 3)) < 0.2] = np.nan
    frame = pd.DataFrame(chances, columns=list("abcdefghij"[:items]))
    oracle = Data(dict(frame.items()), weights, rivals)
    if sort == "unknown":
        return dpfci.Database.from_frame(frame, layout="attributes"), oracle
    lists = [{name: p for name, p in row.items() if p} for row in frame.to_dict("records")]
    return dpfci.Database.from_items(lists, probabilities=weights, alternatives=ids, exclusive=rivals), oracle


def noise(sort, seed, rows=300, items=5):
    """Independent items. The scores are nearly 0 or 1, where the test has least to spare."""
    rng = np.random.default_rng(seed)
    held = rng.random((rows, items)) < rng.uniform(0.2, 0.6, items)
    if sort == "items":
        return dpfci.Database.from_frame(
            pd.DataFrame(abs(held - rng.uniform(0, 0.02, held.shape))).add_prefix("i")
        )
    lists = [np.flatnonzero(row).tolist() for row in held]
    return dpfci.Database.from_rows(lists, rng.uniform(0.9, 1, rows) if sort == "rows" else None)
