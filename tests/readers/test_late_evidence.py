"""What only late or rare rows show is judged the same, whole and in parts."""

import json
import random

import pytest

from dpfci.readers.sources import source as sources
from tests.readers import test_kinds
from tests.readers.both_ways import (
    check,
    either,
    saved,
    small_parts,  # noqa: F401
)


def drifting_column(draw, rows):
    """Cells of one sort, which may be sorted, or give way to another sort at some row."""
    sorts = [
        lambda: draw.choice(["sun", "rain", "fog"]),
        lambda: draw.choice(["sun", "NA", "?", None]),
        lambda: f"c{draw.randrange(rows // 3)}",
        lambda: f"k{draw.randrange(10**9)}",
        lambda: draw.choice(["a b", "b;c", "a"]),
        lambda: draw.randrange(rows // 4),
        lambda: draw.randrange(4),
        lambda: draw.randrange(2),
        lambda: 0,
        lambda: None,
        lambda: round(draw.random(), 3),
        lambda: round(draw.random() / 4, 3),
        lambda: round(draw.expovariate(0.5), 2),
        lambda: draw.choice([-999, 12.5, 14.25, 17]),
    ]
    first, turn = draw.choice(sorts), draw.choice([rows, rows, rows - 1, rows // 2])
    later = draw.choice(sorts)
    cells = [first() for _ in range(turn)] + [later() for _ in range(rows - turn)]
    return (
        sorted(cells, key=lambda cell: (isinstance(cell, str), cell or 0)) if draw.random() < 0.3 else cells
    )


@pytest.mark.parametrize("seed", range(120))
def test_sorted_drifting_and_late_changing_tables(tmp_path, monkeypatch, seed):
    draw, rows = random.Random(seed), 150
    monkeypatch.setattr(sources, "PART_BYTES", draw.choice([200, 900]))
    names = draw.sample(
        ["id", "customer", "item", "items", "prob", "qty", "a", "b", "c", "d"], draw.randint(2, 4)
    )
    columns = {name: drifting_column(draw, rows) for name in names}
    if "prob" in columns:
        columns["prob"] = sorted((round(draw.random() / 3, 2) for _ in range(rows)), reverse=seed % 2 == 0)
    if seed % 3:
        cells = (
            ["" if cell is None else cell for cell in row] for row in zip(*columns.values(), strict=True)
        )
        path = saved(tmp_path / draw.choice(["a.csv", "a.csv.gz"]), test_kinds.table(names, *cells))
    else:
        records = (
            {name: own[row] for name, own in columns.items() if own[row] is not None} for row in range(rows)
        )
        path = saved(tmp_path / "a.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    either(path, **draw.choice([{}, {}, {}, {"bins": 3}, {"layout": "attributes"}, {"missing": False}]))


BY_PRODUCT = [(f"c{customer}", product) for product in "abcde" for customer in range(100)]


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        (
            "a.csv",
            test_kinds.table(["customer", "product"], *BY_PRODUCT),
            {"transaction": "customer", "item": "product"},
        ),
        (
            "a.csv",
            test_kinds.table(["id", "item", "prob"], *((*row, int(row[0][1:]) / 100) for row in BY_PRODUCT)),
            {"row_probability": "prob"},
        ),
        (
            "a.csv",
            test_kinds.table(["person_id", "town", "prob"], *((*row, 0.125) for row in BY_PRODUCT)),
            {"alternatives": "person_id"},
        ),
        (
            "a.txt",
            "# note\n" * 300
            + "@ALTERNATIVES\n"
            + "".join(f"{who} {what} : 0.125\n" for who, what in BY_PRODUCT),
            {},
        ),
        (
            "a.txt",
            "".join(f"{who} {what}:0.5 z:0.25 : 0.125\n" for who, what in BY_PRODUCT),
            {"alternatives": True},
        ),
        ("a.csv", test_kinds.table(["sky", "speed"], *(("sun", row / 100) for row in range(500))), {}),
        ("a.csv", test_kinds.table(["sky", "cat"], *(("sun", (row > 300) / 2) for row in range(500))), {}),
    ],
    ids=[
        "ids",
        "row probabilities",
        "versions",
        "declared versions",
        "numbered lines",
        "measurement",
        "scores",
    ],
)
def test_what_the_first_rows_do_not_show(tmp_path, name, text, options):
    assert either(saved(tmp_path / name, text)) == options


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("others", [{}, {"x": 0.9, "y": 0.8}, {"x": 0.01}])
def test_rare_rivals_are_found_both_ways(tmp_path, monkeypatch, seed, others):
    monkeypatch.setattr(sources, "PART_BYTES", 30_000)
    draw, lines = random.Random(seed), []
    for _ in range(15_000):
        cat = draw.randrange(1, 1000) / 1000
        row = others | ({"cat": cat, "dog": round(1 - cat, 3)} if draw.random() < 0.003 else {"z": 0.5})
        lines.append(" ".join(f"{item}:{chance}" for item, chance in row.items()) + "\n")
    assert "rivals {'cat', 'dog'}" in check(saved(tmp_path / "a.txt", "".join(lines))).origin.reading
