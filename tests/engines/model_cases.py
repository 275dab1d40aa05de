"""Random databases that mix all that the model has: versions, rival labels, and both sorts of probability."""

import math

import dpfci

PALETTES = [
    [0.5, 1.0],
    [0.1, 0.25, 0.5, 0.8, 0.9, 1.0],
    [1.0, 1.0, 1.0, 0.999999, 1 - 1e-9, 0.99, 0.7],
    [0.0, 1e-200, 1e-15, 1e-6, 0.3, 1.0, 1.0],
    [0.97, 0.98, 0.995, 1.0],
    [k / 97 for k in range(1, 97)],
]
EXAMPLE = (
    [
        [(0.6, {"a": 1, "b": 0.5, "c": 0.5}), (0.3, {"a": 0.8, "b": 1})],
        [(0.9, {"a": 1, "b": 0.9, "c": 0.1})],
        [(1, {"a": 0.5, "c": 1})],
    ],
    [["b", "c"]],
)


def within_one(values):
    total = math.fsum(values)
    return [value / max(total, 1) for value in values]


def draw_model(rng, size, items=5, versions=(1, 1, 2, 3)):
    """(records, groups). Some items are nearly everywhere, so that they absorb."""
    whole, weights = rng.random() < 0.3, rng.choice([*PALETTES, [1.0]])
    versions = versions if whole or rng.random() < 0.7 else [1]
    shares = {item: rng.choice([0.3, 0.6, 0.9, 0.98, 1.0]) for item in "abcdefgh"[: rng.randint(2, items)]}
    palettes = {item: [1.0] if whole else rng.choice([*PALETTES, [1.0]]) for item in shares}
    labels = rng.sample(sorted(shares), len(shares))
    groups = [] if whole else rng.choice([[], [labels[:2]], [labels[:3]], [labels[:2], labels[2:4]]])

    def version(complete):
        row = {item: rng.choice(palettes[item]) for item in shares if complete or rng.random() < shares[item]}
        for group in groups:
            held = [item for item in group if item in row]
            row |= dict(zip(held, within_one([row[item] for item in held]), strict=True))
        return row

    return [
        [
            (weight, version(record == 0))
            for weight in within_one([rng.choice(weights) for _ in range(rng.choice(versions))])
        ]
        for record in range(size)
    ], groups


def model_database(records, groups):
    rows, weights = (
        [row for record in records for _, row in record],
        [w for record in records for w, _ in record],
    )
    ids = [at for at, record in enumerate(records) for _ in record]
    exclusive = [group for group in groups if len(group) > 1]
    return dpfci.Database.from_items(rows, probabilities=weights, alternatives=ids, exclusive=exclusive)
