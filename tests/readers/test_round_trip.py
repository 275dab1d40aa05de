"""One seeded database, written in every format and layout by other libraries, reads back as itself."""

import csv
import json
import random

import pandas as pd
import pytest

from dpfci.readers.loading import load_database
from tests.readers.helpers import contents

WORDS = ["oats", "figs", "kale", "thé", "007", "a_b", "茶", "rice"]


def drawn(seed, uncertain):
    """Rows as dicts of item probabilities, and the rows' own probabilities."""
    draw = random.Random(seed)

    def chance(wanted):
        return draw.choice([1.0, 0.5, draw.random()]) if uncertain == wanted else 1.0

    rows = [{item: chance("items") for item in draw.sample(WORDS, draw.randint(1, 5))} for _ in range(40)]
    return rows, [chance("rows") for _ in rows]


def lines(spell):
    return lambda rows, weights: "".join(
        spell(row, weight, number) + "\n"
        for number, (row, weight) in enumerate(zip(rows, weights, strict=True))
    )


def pairs(row, pattern):
    return " ".join(pattern.format(*pair) for pair in row.items())


def pami(row, *middle):
    return ":".join(["\t".join(row), *middle, "\t".join(map(repr, row.values()))])


TEXTS = {
    "fimi": ("none", lines(lambda row, *_: " ".join(row))),
    "basket": ("none", lines(lambda row, *_: ",".join(row))),
    "json lists": ("none", lambda rows, _: json.dumps(list(map(list, rows)))),
    "json lines of lists": ("none", lines(lambda row, *_: json.dumps(list(row)))),
    "json by id": ("none", lambda rows, _: json.dumps({f"t{id}": list(row) for id, row in enumerate(rows)})),
    "json of dicts": ("items", lambda rows, _: json.dumps(rows, indent=1)),
    "dpfci": ("rows", lines(lambda row, weight, _: f"{' '.join(row)} : {weight}")),
    "spmf": ("items", lines(lambda row, *_: pairs(row, "{}({})"))),
    "peterson": ("items", lines(lambda row, *_: pairs(row, "{}:{}"))),
    "numbered": ("items", lines(lambda row, _, number: f"T{number} {pairs(row, '{}:{}')}")),
    "pami": ("items", lines(lambda row, *_: pami(row))),
    "pami with totals": ("items", lines(lambda row, *_: pami(row, repr(sum(row.values()))))),
}


def expected(rows, weights, uncertain, spell=str):
    if uncertain == "items":
        return rows
    return [(set(map(spell, row)), weight) for row, weight in zip(rows, weights, strict=True)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", TEXTS)
def test_text(reads, form, seed):
    uncertain, write = TEXTS[form]
    rows, weights = drawn(seed, uncertain)
    assert contents(reads(write(rows, weights), "data")) == expected(rows, weights, uncertain)


def frame_of(layout, rows, weights, uncertain):
    if layout == "long":
        cells = [(id, item, row[item], weights[id]) for id, row in enumerate(rows) for item in row]
        frame = pd.DataFrame(cells, columns=["tid", "item", "prob", "row probability"])
        return frame[
            ["tid", "item", *{"items": ["prob"], "rows": ["row probability"], "none": []}[uncertain]]
        ]
    records = {
        "lists": lambda row: {"items": "|".join(row)},
        "slots": lambda row: {f"Item{place + 1}": item for place, item in enumerate(row)},
        "attributes": lambda row: {f"has {item}": "yes" if item in row else None for item in WORDS},
        "matrix": lambda row: {item: row.get(item, 0.0) for item in WORDS},
        "amounts": lambda row: {item: len(row) * (item in row) for item in WORDS},
    }
    frame = pd.DataFrame(map(records[layout], rows))
    return frame.assign(prob=weights) if uncertain == "rows" else frame


def write_arff(frame, path, sparse=False):
    def declared(name):
        if pd.api.types.is_numeric_dtype(frame[name]):
            return "REAL"
        values = sorted(set(frame[name].dropna()))
        return "{" + ", ".join(map(repr, values)) + "}" if values else "STRING"

    def line(row):
        cells = {
            place: "?" if cell is None else repr(cell)
            for place, cell in enumerate(row)
            if cell != 0 or not sparse
        }
        return (
            "{" + ", ".join(f"{place} {cell}" for place, cell in cells.items()) + "}"
            if sparse
            else ",".join(cells.values())
        )

    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    lines = [
        "@RELATION r",
        *(f"@ATTRIBUTE {name!r} {declared(name)}" for name in frame),
        "@DATA",
        *map(line, rows),
    ]
    path.write_text("\n".join(lines), "utf-8")


def write_json(frame, path, between):
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    text = between.join(map(json.dumps, records))
    path.write_text(f"[{text}]" if between == "," else text)


WRITERS = {
    "frame": None,
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv.gz": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", quoting=csv.QUOTE_ALL),
    "row-names.tsv": lambda frame, path: frame.to_csv(
        path, sep="\t", index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "a.json": lambda frame, path: write_json(frame, path, ","),
    "a.jsonl": lambda frame, path: write_json(frame, path, "\n"),
    "a.arff": write_arff,
    "sparse.arff": lambda frame, path: write_arff(frame, path, sparse=True),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("layout", ["long", "lists", "slots", "attributes", "matrix", "amounts"])
def test_tables(tmp_path, layout, name):
    for seed, uncertain in enumerate(["none", "rows", "items"][: 3 if layout in ("long", "matrix") else 2]):
        rows, weights = drawn(f"{layout} {name} {seed}", uncertain)
        # A workbook keeps 16 digits.
        rows, weights = (
            [{item: round(p, 14) for item, p in row.items()} for row in rows],
            [round(p, 14) for p in weights],
        )
        source = frame = frame_of(layout, rows, weights, uncertain)
        if WRITERS[name]:
            WRITERS[name](frame, source := tmp_path / name)
        database = load_database(source, quantity=layout == "amounts" or None)
        spell = "has {}=yes".format if layout == "attributes" else str
        assert contents(database) == expected(rows, weights, uncertain, spell)
