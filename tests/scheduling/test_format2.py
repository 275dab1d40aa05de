"""Checkpoints of format 2 resume with all that they saved, and give the oracle's answer.

The release that brought in the format left the runs in format2/ interrupted. Never write them again.
"""

import functools
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import dpfci
from dpfci.scheduling.journal import FILE_NAME, Journal
from tests import oracle

FORMAT_2 = Path(__file__).parent / "format2"
MIN_SUPPORT, MIN_PROBABILITY = {"rows": 6, "items": 6, "sparse": 2}, 0.3

DENSE = [[item for item in range(6) if (row * row + 3 * item * row + item) % 11 > 2] for row in range(20)]
SPARSE = [[3 * (row % 35) + item for item in range(2 + (row < 70))] for row in range(105)]
DATA = {
    "rows": (DENSE, [(5 + row % 5) / 10 for row in range(20)]),
    "items": ([{item: (8 + item % 3) / 10 for item in row} for row in DENSE], None),
    "sparse": ([{item: (8 + item % 3) / 10 for item in row} for row in SPARSE], None),
}
RUNS = {f"{kind}-{data}": (kind, data) for kind in oracle.KINDS for data in ("rows", "items")} | {
    "parts": ("closed", "rows"),  # Its output is a folder.
    "sharded": ("support-closed", "sparse"),  # Its data was in several shards.
}


def mine(name, **how):
    kind, data = RUNS[name]
    rows, probabilities = DATA[data]
    database = (
        dpfci.Database.from_rows(rows, probabilities) if probabilities else dpfci.Database.from_items(rows)
    )
    return dpfci.mine(database, MIN_SUPPORT[data], MIN_PROBABILITY, kind=kind, **how)


@functools.cache
def by_the_oracle(kind, data):
    rows, probabilities = DATA[data]
    if kind != "closed":
        return oracle.KINDS[kind](rows, probabilities, MIN_SUPPORT[data], MIN_PROBABILITY)
    if probabilities:
        records = [[(p, dict.fromkeys(row, 1.0))] for row, p in zip(rows, probabilities, strict=True)]
    else:
        records = [[(1.0, row)] for row in rows]
    return oracle.Worlds(records).answer(kind, MIN_SUPPORT[data], MIN_PROBABILITY)


def assert_right(result, kind, data):
    expected = by_the_oracle(kind, data)
    assert sorted(row["itemset"] for row in result) == sorted(map(sorted, expected))
    for row in result:
        chances = oracle.chances(*DATA[data], row["itemset"])
        assert (row["count"], row["expected_support"]) == pytest.approx((len(chances), sum(chances)))
        assert row["frequent_probability"] == pytest.approx(oracle.tail(chances, MIN_SUPPORT[data]), abs=1e-6)
        for column in row.keys() & {"probability", "probabilistic_support"}:
            assert row[column] == pytest.approx(expected[frozenset(row["itemset"])], abs=1e-6)


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("name", RUNS)
def test_it_resumes_with_all_its_rows(name, sharded, tmp_path, capsys):
    (checkpoint := tmp_path / "saved").mkdir()
    shutil.copy(FORMAT_2 / f"{name}.journal", checkpoint / FILE_NAME)
    output = shutil.copytree(FORMAT_2 / name, tmp_path / "out") if name == "parts" else None
    with closing(Journal(checkpoint)) as journal:
        assert journal.header()["format"] == 2
        saved = sum(note.get("itemsets", 0) for _, note in journal.notes())
    assert (checkpoint / FILE_NAME).read_bytes() == (FORMAT_2 / f"{name}.journal").read_bytes()

    result = mine(name, checkpoint=checkpoint, output=output, sharded=sharded, workers=2)
    assert f"which holds {saved} itemsets" in capsys.readouterr().err
    assert 0 < saved < len(result)
    assert_right(dpfci.read_result(output) if output else result, *RUNS[name])
    assert [row["itemset"] for row in result] == [row["itemset"] for row in mine(name)]
