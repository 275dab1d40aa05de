"""Mined itemsets against the true ones, and what corrections and fair contrasts cost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import duration, medians, parse_arguments, print_table

import dpfci

CASES = [("tmc2007", 0.02), ("yeast", 0.05)]
SORTS, SIZES = ("calibrated", "overconfident"), (300, 1000)


def frequent(data: Any, support: int) -> pd.DataFrame:
    return dpfci.mine(data, support, kind="frequent", progress=False).to_pandas()


def f1(found: pd.DataFrame, true: set[Any]) -> float:
    return 2 * len(true.intersection(found.itemset)) / (len(found) + len(true))


def with_sample(
    scores: pd.DataFrame, truth: pd.DataFrame, checked: pd.DataFrame, share: float
) -> list[float]:
    """The rival cuts each label's scores so that as many checked records pass as truly have the label."""
    records, size, support = len(truth), len(checked), math.ceil(share * len(truth))
    true = set(frequent(truth, support).itemset)
    cuts = {name: scores[name][checked.index].quantile(1 - checked[name].mean()) for name in scores}
    cut = (scores >= pd.Series(cuts)).mask(
        np.broadcast_to(scores.index.isin(checked.index)[:, None], scores.shape), truth > 0
    )
    result = dpfci.mine(scores, support, kind="frequent", truth=checked, progress=False)
    found = result.to_pandas()
    counts, seen = (result.evaluate(own).to_pandas()["count"] for own in (truth, checked))
    alone = 3.92 * records * np.sqrt(seen / size * (1 - seen / size) / (size - 1) * (1 - size / records))
    sure = found.verified_probability >= 0.99
    return [
        f1(frequent(checked, math.ceil(share * size)), true),
        f1(frequent(cut.astype(bool), support), true),
        f1(found, true),
        ((found.verified_low <= counts) & (counts <= found.verified_high)).mean(),
        (found.verified_high - found.verified_low).mean() / alone.mean(),
        (counts[sure] >= support).sum(),
        sure.sum(),
    ]


def against_the_truth(folder: Path, samples: int) -> Iterator[list[str]]:
    def table(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / "data" / "labelled" / f"{name}.csv.gz", index_col="id")

    for name, share in CASES:
        truth = table(f"{name}-truth")
        support = math.ceil(share * len(truth))
        true = set(frequent(truth, support).itemset)
        for sort in SORTS:
            found = frequent(scores := table(f"{name}-{sort}"), support)
            sure = found.itemset[found.frequent_probability >= 0.99].isin(true).mean()
            scored = f"{f1(frequent(scores > 0.5, support), true):.2f}", f"{f1(found, true):.2f}"
            yield [f"{name} at {share:.0%}, {sort}", "0", "", *scored, f"{sure:.1%}", "", ""]
            for size in SIZES:
                checked = (truth.sample(size, random_state=1000 + seed) for seed in range(samples))
                means = np.mean([with_sample(scores, truth, own, share) for own in checked], axis=0)
                *scored, covered, width, right, sure = means
                yield [
                    "",
                    f"{size:,}",
                    *(f"{own:.2f}" for own in scored),
                    f"{right / sure:.1%}",
                    f"{covered:.1%}",
                    f"{width:.2f}",
                ]


def corrections(quick: bool) -> Iterator[list[str]]:
    """Each odd label mostly copies the one before. 1,000 records are checked."""
    rng = np.random.default_rng(0)
    for records, labels, share in [(100_000, 50, 0.1), (1_000_000, 50, 0.1), (20_000, 1000, 0.01)][
        : 1 if quick else None
    ]:
        truth = rng.random((records, labels)) < share
        truth[:, 1::2] = np.where(rng.random((records, labels // 2)) < 0.8, truth[:, ::2], truth[:, 1::2])
        logits = 4 * rng.standard_normal(truth.shape, np.float32) + 8 * truth - 8
        scores = dpfci.Database.from_frame((1 / (1 + np.exp(-logits))).round(3))
        checked = pd.DataFrame(truth).sample(1000, random_state=0)
        run = partial(dpfci.mine, scores, "50%", max_length=1, truth=checked, progress=False)
        yield [f"{records:,}", f"{labels:,}", duration(medians({"": run}, 1 if quick else 3)[""])]


def contrasts(quick: bool) -> Iterator[list[str]]:
    rng, records = np.random.default_rng(0), 2000 if quick else 20_000
    database, by = dpfci.Database.from_frame(rng.random((records, 24)) < 0.4), np.arange(records) // 10 % 2
    cases: dict[str, dict[str, Any]] = {
        "two groups, 1,000 permutations": {"by": by},
        "10,000 permutations": {"by": by, "permutations": 10_000},
        "20 groups": {"by": np.arange(records) % 20},
        "200 groups": {"by": np.arange(records) % 200},
        "50 strata": {"by": by, "strata": rng.integers(0, 50, records)},
        "blocks of ten": {"by": by, "blocks": np.arange(records) // 10},
        "an outcome": {"outcome": rng.random(records)},
    }
    run = partial(dpfci.contrast, database, min_support=100, kind="frequent", max_length=3, progress=False)
    times = medians({name: partial(run, **own) for name, own in cases.items()}, 1 if quick else 3)
    for name, own in times.items():
        yield [name, duration(own), f"{own / next(iter(times.values())):.1f}"]


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    header = [
        "data",
        "checked",
        "F1, checked alone",
        "F1, scores cut",
        "F1, dpfci",
        "true at 0.99",
        "covered",
        "width",
    ]
    print_table("Against the truth", header, against_the_truth(folder, 3 if quick else 100))
    print_table("Corrections", ["records", "labels", "time"], corrections(quick))
    print_table("The options of a contrast", ["2,324 itemsets", "time", "ratio"], contrasts(quick))


if __name__ == "__main__":
    main()
