"""Compare dpfci with the answers of independent programs.

    python scripts/compare_expected.py FOLDER

FOLDER holds data/rows, data/items and data/published, and in expected/ whole answers named
NAME_sCOUNT_pTHRESHOLD_METHOD.tsv.gz. The exit status is 1 if an itemset differs or a value is over 1e-6 off.
"""

from __future__ import annotations

import argparse
import gzip
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dpfci

TOLERANCE = 1e-6

Answer = dict[frozenset[str], float]


class Case(NamedTuple):
    name: str
    data: Path
    options: dict[str, Any]
    column: str
    answer: Answer


def expected_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("expected/*.tsv.gz")):
        name = path.name.removesuffix(".tsv.gz")
        stem, support, threshold, method = name.rsplit("_", 3)
        (data,) = folder.glob(f"data/*/{stem}.*")
        options: dict[str, Any] = {"min_support": int(support[1:]), "min_probability": float(threshold[1:])}
        if method == "poisson":
            options["method"] = method
        if ".csv" in data.suffixes:
            options |= {"transaction": "entrez", "ignore": ["class"]}
        with gzip.open(path, "rt") as lines:
            header, *rows = (line.rstrip("\n").split("\t") for line in lines)
        yield Case(name, data, options, header[1], {frozenset(row[0].split()): float(row[1]) for row in rows})


def published_cases(folder: Path) -> Iterator[Case]:
    """The examples of SPMF and PAMI, whose answers list an itemset and then its expected support."""
    for path in sorted(folder.glob("data/published/*.expected-support-*.txt")):
        stem, threshold = path.stem.split(".expected-support-")
        rows = [line.replace("#SUP:", "").split() for line in path.read_text().splitlines() if line]
        answer = {frozenset(row[:-1]): float(row[-1]) for row in rows}
        options = {"min_expected_support": float(threshold)}
        yield Case(stem, path.with_name(f"{stem}.txt"), options, "expected_support", answer)


def agrees(case: Case) -> bool:
    """Mine one case, and print how it compares."""
    table = dpfci.mine(case.data, progress=False, **case.options).to_arrow()
    itemsets = [frozenset(map(str, itemset)) for itemset in table["itemset"].to_pylist()]
    found = dict(zip(itemsets, table[case.column].to_pylist(), strict=True))
    missing = len(case.answer.keys() - found.keys())
    extra = len(itemsets) - (len(case.answer) - missing)
    errors = [abs(found[itemset] - value) for itemset, value in case.answer.items() if itemset in found]
    same = not missing and not extra and all(error <= TOLERANCE for error in errors)
    print(
        f"{'ok' if same else 'DIFFERS':8}{case.name:40}{len(itemsets):7,} itemsets, {missing} missing, "
        f"{extra} extra, largest error {max(errors, default=0):.1e}"
    )
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    cases = [*expected_cases(folder), *published_cases(folder)]
    if not cases:
        parser.error(f"{folder} holds no answers in expected/ or data/published/")
    return 0 if all([agrees(case) for case in cases]) else 1


if __name__ == "__main__":
    sys.exit(main())
