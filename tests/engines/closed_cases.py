"""What the tests of the row search share: a driver, and an oracle for data too long for all worlds."""

import numpy as np

from dpfci import Database
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.engines.protocol import METHODS, Stretch

PROBABILITIES = {
    "uniform": lambda rng, n: rng.random(n),
    "halves": lambda rng, n: np.full(n, 0.5),
    "round": lambda rng, n: rng.choice([0, 0.2, 0.5, 0.8, 1], n),
    "certain": lambda rng, n: np.ones(n),
    "low": lambda rng, n: rng.beta(1, 15, n),
    "high": lambda rng, n: 1 - rng.beta(0.5, 100, n),
    "both ends": lambda rng, n: rng.beta(0.05, 0.05, n),
    "mostly certain": lambda rng, n: np.where(rng.random(n) < 0.9, 1.0, rng.random(n)),
}


def random_rows(rng, rows, items, density):
    return [np.flatnonzero(row).tolist() for row in rng.random((rows, items)) < density]


def walk_all(search, rng=None):
    """The whole search's Founds in order: in one piece, or cut at random."""
    waiting, founds = [Stretch((0,), (search.width,))], []
    while waiting:
        stretch = waiting.pop()
        walk_result = search.walk(
            stretch, 1 << 50 if rng is None else int(10 ** rng.uniform(0, 5)), np.zeros(1, np.int32)
        )
        founds.append((stretch.start, walk_result.found))
        if walk_result.reached != stretch.stop:
            cuts = {walk_result.reached, stretch.stop}
            for depth, width in enumerate(walk_result.widths if rng else ()):
                cut = (*walk_result.reached[:depth], int(rng.integers(width)))
                cuts |= {cut} if walk_result.reached < cut < stretch.stop else set()
            waiting += map(Stretch, sorted(cuts), sorted(cuts)[1:])
    return [found for _, found in sorted(founds, key=lambda pair: pair[0])]


def table(database, founds):
    """{itemset: its row as a dict}, in the order found."""
    labels, rows = database.labels.to_pylist(), {}
    for found in founds:
        for i in range(len(found.offsets) - 1):
            codes = found.items[found.offsets[i] : found.offsets[i + 1]].tolist()
            row = {name: column[i].item() for name, column in found.columns.items()}
            itemset = frozenset(labels[code] for code in codes)
            assert codes == sorted(set(codes)) and itemset not in rows
            rows[itemset] = row | {"method": METHODS[row["method"]]}
    return rows


def mine(rows, probabilities, *options, floor=0.0, rng=None, **named):
    database = Database.from_rows(rows, probabilities)
    return table(database, walk_all(prepare(database, Options(*options, **named), floor), rng))


def closed_probability(rows, probabilities, itemset, min_support):
    """Row by row, track what the rows so far have in common, and how many they are (up to min_support)."""
    states = {None: np.eye(min_support + 1)[0]}
    for row, p in zip(map(frozenset, rows), probabilities, strict=True):
        if itemset <= row:
            after = {common: masses * (1 - p) for common, masses in states.items()}
            for common, masses in states.items():
                shifted = np.append(0.0, masses[:-1])
                shifted[-1] += masses[-1]
                shared = row if common is None else common & row
                after[shared] = after.get(shared, 0.0) + shifted * p
            states = after
    return float(states[itemset][-1]) if itemset in states else 0.0


def intersections(rows):
    found = set()
    for row in set(map(frozenset, rows)):
        found |= {row} | {row & other for other in found}
    return found - {frozenset()}
