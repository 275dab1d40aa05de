"""Redraw the papers' experiments: a PNG for each figure, and a CSV with its numbers."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

from dpfci import InputError
from scripts.experiments.datasets import Datasets
from scripts.experiments.drawing import draw
from scripts.experiments.figures import FIGURES, Study


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="scripts/reproduce", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder with rows/mushroom.txt.gz, items/peterson-chess.txt.gz and "
        "items/peterson-mushroom.txt.gz; without it, generated data stands in for them",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="where the files go")
    parser.add_argument("--quick", action="store_true", help="fewer points, and a shorter time limit")
    parser.add_argument(
        "--only", nargs="+", choices=FIGURES, default=FIGURES, metavar="FIGURE", help="some of %(choices)s"
    )
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="for one timed run (default: 5, or 1 if quick)"
    )
    given = parser.parse_args(arguments)
    time_limit = (1.0 if given.quick else 5.0) if given.time_limit is None else given.time_limit
    if not 0 < time_limit <= 1e6:
        parser.error(f"--time-limit must be above 0 and at most a million seconds, not {time_limit}")
    try:
        study = Study(Datasets.load(given.data), given.quick, time_limit)
        given.out.mkdir(parents=True, exist_ok=True)
    except (InputError, OSError) as error:
        parser.error(str(error))

    for name in given.only:
        start = time.perf_counter()
        chart = FIGURES[name](study)
        chart.table.to_csv(given.out / f"{name}.csv", index=False, float_format="%.6g")
        draw(chart, given.out / f"{name}.png")
        print(f"{given.out / name}.png and .csv ({time.perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
