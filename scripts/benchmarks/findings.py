"""Rules against mlxtend, the cost of their probabilities, contrasts against bare products, and other data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import duration, medians, parse_arguments, print_table, seconds

import dpfci

CERTAIN = [("chess", 0.85, 0.8), ("mushroom", 0.3, 0.8), ("t10i4d100k", 0.003, 0.5)]
UNCERTAIN = [
    ("items/peterson-mushroom", 60, 0.8, [0.8, 0.6, 0.5, 0.3]),
    ("items/peterson-chess", 60, 0.8, [0.8, 0.6, 0.5, 0.3]),
    ("rows/chess", 1100, 0.5, [0.8, 0.9, 0.95]),
]
ROWS, PERMUTATIONS = 10_000, 1000


def against_mlxtend(folder: Path, quick: bool) -> Iterator[list[str]]:
    """Both start from the same frequent itemsets, and form the rules with consequents of any length."""
    from mlxtend.frequent_patterns import association_rules

    for name, share, confidence in CERTAIN[: 1 if quick else None]:
        weighted = dpfci.read(folder / "data" / "rows" / f"{name}.txt.gz")
        database = dpfci.Database(weighted.offsets, weighted.items, weighted.labels, np.ones(len(weighted)))
        result = dpfci.mine(database, share, kind="frequent", progress=False)
        frame = result.to_pandas()
        frame = pd.DataFrame({"itemsets": frame["itemset"], "support": frame["count"] / len(database)})
        ours = partial(result.rules, confidence, max_consequent=None)
        theirs = partial(association_rules, frame, min_threshold=confidence - 1e-12)
        found, expected = ours().to_pandas(), theirs()
        assert set(zip(found.antecedent, found.consequent, strict=True)) == set(
            zip(expected.antecedents, expected.consequents, strict=True)
        )
        runs = {"mlxtend": theirs, "rules": ours, "frame": lambda ours=ours: ours().to_pandas()}
        slow, fast, framed = medians(runs, 1 if quick else 3).values()
        yield [
            f"{name} at {share:.1%}",
            f"{len(found):,}",
            *map(duration, (slow, fast)),
            f"{slow / fast:.0f}",
            duration(framed),
        ]


def probabilities(folder: Path, quick: bool) -> Iterator[list[str]]:
    for name, support, probability, confidences in UNCERTAIN[: 1 if quick else None]:
        result = dpfci.mine(folder / "data" / f"{name}.txt.gz", support, probability, progress=False)
        for confidence in confidences:
            runs = {
                "plain": partial(result.rules, confidence),
                "with": partial(result.rules, confidence, min_rule_probability=0),
            }
            errors = runs["with"]().to_arrow()["error"].to_numpy()
            plain, asked = medians(runs, 1 if quick else 3).values()
            case = [f"{name.split('/')[1]} at {support:,}", str(confidence), f"{len(errors):,}"]
            yield [
                *case,
                duration(plain),
                duration(asked),
                f"{asked / plain:.1f}",
                f"{errors.max(initial=0):.1e}",
            ]


def bare_products(itemsets: int, kind: Any) -> None:
    """A block of 1,000 itemsets at a time, with nothing to make or to look at."""
    block, groups = np.ones((1000, ROWS), kind), np.ones((ROWS, PERMUTATIONS), kind)
    for _ in range(round(itemsets / 1000)):
        block @ groups


def contrasts(quick: bool) -> Iterator[list[str]]:
    """The whole call is timed, mining included. The itemsets are all those of up to three of 85 items."""
    rng, items = np.random.default_rng(0), 25 if quick else 85
    groups, itemsets = rng.integers(0, 2, ROWS), sum(math.comb(items, length) for length in (1, 2, 3))
    options: dict[str, Any] = {"min_support": 20, "kind": "frequent", "max_length": 3, "progress": False}
    bare = [seconds(partial(bare_products, itemsets, kind)) for kind in (np.float64, np.float32)]
    yield ["numpy's bare products", f"{itemsets:,}", "", *map(duration, bare)]
    for density in (0.9, 0.6, 0.3):
        held = rng.random((ROWS, items)) < density
        for sort, matrix in (
            ("certain", held),
            ("item probabilities", held * rng.uniform(0.5, 1, held.shape)),
        ):
            database = dpfci.Database.from_frame(matrix)
            dpfci.contrast(matrix[:500, :8], groups[:500], **options)
            ours = seconds(partial(dpfci.contrast, database, groups, permutations=PERMUTATIONS, **options))
            case = [
                f"{sort}, a triple in {density**3:.0%} of the rows",
                f"{len(dpfci.mine(database, **options)):,}",
            ]
            yield [*case, duration(ours), *(f"{ours / each:.2f}" for each in bare)]


def applications(quick: bool) -> Iterator[list[str]]:
    result = dpfci.mine(dpfci.generate("T10I4D100KP1000"), "0.1%", progress=False)
    for thousands in (10,) if quick else (10, 100, 1000):
        other = dpfci.generate(f"T10I4D{thousands}KP1000")
        runs = {
            "transform": partial(result.transform, other),
            "evaluate": partial(result.evaluate, other, "0.1%"),
        }
        values, _ = runs["transform"]().nnz, runs["evaluate"]()
        yield [
            f"{len(result):,} itemsets on {len(other):,} rows",
            f"{values:,}",
            *map(duration, medians(runs, 1 if quick else 3).values()),
        ]


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    header = ["certain data", "rules", "mlxtend", "dpfci", "ratio", "with `to_pandas`"]
    print_table("Rules", header, against_mlxtend(folder, quick))
    header = ["data", "confidence", "rules", "plain", "with probabilities", "ratio", "greatest error"]
    print_table("The probabilities of rules", header, probabilities(folder, quick))
    header = ["data", "itemsets", "`contrast`", "against float64", "against float32"]
    print_table(f"Contrasts of {ROWS:,} rows, with {PERMUTATIONS:,} permutations", header, contrasts(quick))
    print_table("Other data", ["T10I4", "values", "`transform`", "`evaluate`"], applications(quick))


if __name__ == "__main__":
    main()
