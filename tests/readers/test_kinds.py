"""Files of the kinds that people mine: each is read rightly, or every reading that the message offers is."""

import random
from pathlib import Path
from typing import NamedTuple

import pytest

from dpfci import read
from dpfci.errors import InputError
from tests.readers.helpers import advice_in, certain, contents

INPUTS = Path(__file__).parent / "inputs"


class Sample(NamedTuple):
    rows: int
    supports: dict
    options: dict | None = None
    """Those that settle it."""
    asks: bool = False


THREE = {"oats": 2, "figs": 2, "kale": 2}
BOUGHT = {"oats": 2, "figs": 1, "kale": 1}
SAMPLES = {
    "ragged.csv": Sample(3, {"rolled oats": 2, "figs": 2, "kale": 2}, {"format": "basket"}),
    "slots.csv": Sample(3, THREE, {"layout": "slots"}),
    "slots-with-count.csv": Sample(3, THREE, {"layout": "slots"}, asks=True),
    "invoice-lines.csv": Sample(
        3,
        {"OATS": 2, "FIGS": 1, "KALE": 1},
        {"transaction": "InvoiceNo", "item": "Description", "quantity": "Quantity"},
        asks=True,
    ),
    "member-and-day.csv": Sample(
        3,
        BOUGHT | {"oats": 3},
        {"transaction": ["Member_number", "Date"], "item": "itemDescription"},
        asks=True,
    ),
    "quantities.csv": Sample(3, BOUGHT),
    "quantity-matrix.csv": Sample(3, BOUGHT, {"quantity": True}, asks=True),
    "row-names.tsv": Sample(3, {"oats": 2, "figs": 2}),
    "headerless.data": Sample(
        4, {"1=e": 3, "1=p": 1, "2=x": 3, "2=b": 1, "3=s": 3, "3=y": 1}, {"header": False}, asks=True
    ),
    "accents.csv": Sample(2, {"café": 2, "green tea": 2}),
    "lines.xlsx": Sample(2, {"oats": 2, "figs": 1}),
    "baskets.jsonl": Sample(2, {"oats": 2, "figs": 1}),
    "detections.json": Sample(2, {1: 1.7, 18: 0.75}, {"item": "category_id"}),
    "weather.arff": Sample(3, {"sky=sun": 2, "sky=rain": 1, "wind force=low": 2}),
    "sparse.arff": Sample(2, {"oats": 2, "figs": 1}),
    "numbered-lines.txt": Sample(2, {"3": 0.75, "4": 0.75}, {"format": "numbered"}),
    "pami-totals.txt": Sample(2, {"oats": 0.75, "figs": 0.75}, {"format": "pami"}),
    "spmf-comments.txt": Sample(1, {"3": 0.75, "4": 0.5}, {"format": "spmf"}),
    "spmf-comments-certain.txt": Sample(2, {"3": 2, "4": 1}),
    "spmf-names.txt": Sample(2, {"oats": 2, "figs": 1}, {"format": "fimi"}),
}


def readings(load):
    """The database; or, if it asks, the one that each piece of advice gives."""
    try:
        return [load()]
    except InputError as error:
        offered = advice_in(str(error))
        assert offered, error
        return [load(**options) for options in offered]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples(name):
    sample = SAMPLES[name]
    if sample.asks:
        with pytest.raises(InputError, match=f"that gives {sample.rows} transactions, starting with {{'"):
            read(INPUTS / name)
    found = (
        readings(lambda **options: read(INPUTS / name, **options)) if sample.asks else [read(INPUTS / name)]
    )
    for database in [*found, read(INPUTS / name, **sample.options or {})]:
        supports = zip(database.labels.to_pylist(), database.item_expected_supports, strict=True)
        assert len(database) == sample.rows
        assert {item: support for item, support in supports if support} == pytest.approx(sample.supports)


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ((INPUTS / "spmf-sequences.txt").read_text(), "holds sequences"),
        ("@CONVERTED_FROM_TEXT\n@ITEM=-1=|\n<0> 1 -1 <1> 2 -1 -2\n", "holds sequences"),
        ("1[2] -1 2[3] -1 -2 SUtility:5\n", "holds sequences"),
        ("1 -1 2 -1\n3 -1\n", "holds sequences"),
        ((INPUTS / "spmf-utility.txt").read_text(), "holds utilities"),
        ("1 2:2:1 1\n1 3:3:1 2\n", "holds utilities"),
        ("a\tb:7.5:2.5\t5\n", "holds utilities"),
        ("a\tb:7:2\t5:0.5\t0.25\n", "holds utilities"),
    ],
)
def test_other_kinds_of_data_are_refused_as_what_they_are(reads, text, kind, suffix):
    with pytest.raises(InputError, match=kind) as refusal:
        reads(text, "a" + suffix)
    assert not advice_in(str(refusal.value))


def test_oranges_header_is_refused_with_a_remedy(reads):
    with pytest.raises(InputError, match="Orange's header"):
        read(INPUTS / "orange.tab")
    mended = (INPUTS / "orange.tab").read_text().replace("\ndiscrete", "\n# discrete").replace("\n\t", "\n# ")
    assert contents(reads(mended, "a.tab")) == certain(
        ["sky=sun", "wind=low", "go=y"], ["sky=rain", "wind=low", "go=n"]
    )


DRAW = random.Random(12)
GOODS = [
    f"{sort} {good}" for sort in ("red", "dry", "raw", "old") for good in ("tea", "figs", "kale", "rice")
]
BASKETS = [DRAW.sample(GOODS, DRAW.randint(1, 6)) for _ in range(120)]
PADDED = [basket + [""] * (6 - len(basket)) for basket in BASKETS]
SLOTS = [f"Item {number}" for number in range(1, 7)]
LINES = [(5000 + number, good) for number, basket in enumerate(BASKETS) for good in basket]
COUNTS = [[DRAW.randint(1, 4) * (good in basket) for good in GOODS] for basket in BASKETS]
RETURNS = [(5000, "jam", 2), (5001, "jam", 0), (5000, "jam", -2), (5002, "jam", -1)]


def table(*rows, between=","):
    return "".join(between.join(map(str, row)) + "\n" for row in rows)


def headed(first, rows):
    return [[first(number), *row] for number, row in enumerate(rows)]


FILES = {
    "ragged.csv": table(*BASKETS),
    "ragged.txt": table(*BASKETS, between=", "),
    "ragged-tabs.txt": table(*BASKETS, between="\t"),
    "ragged-bars.dat": table(*BASKETS, between="|"),
    "ragged-semicolons.csv": "sep=;\n" + table(*BASKETS, between=";"),
    "padded.csv": table(*PADDED),
    "quoted-whole.csv": table(*([f'"{",".join(basket)}"'] for basket in BASKETS)),
    "ragged-under-a-name.csv": table(["Items"], *BASKETS),
    "padded-under-a-name.csv": table(["Items"] + [""] * 5, *PADDED),
    "ragged-with-ids.csv": table(*headed(str, BASKETS)),
    "padded-with-ids.csv": table(*headed("T{}".format, PADDED)),
    "ragged-with-dates.csv": table(*headed(lambda number: f"2021-03-{number % 28 + 1:02}", BASKETS)),
    "unquoted-lists.csv": table(["TID", "Items"], *headed(str, BASKETS)),
    "lists-under-any-name.csv": table(["bought"], *([f'"{",".join(basket)}"'] for basket in BASKETS)),
    "slots.csv": table(SLOTS, *PADDED),
    "slots-reversed.csv": table(*(row[::-1] for row in [SLOTS, *PADDED])),
    "slots-unpadded.csv": table(SLOTS, *BASKETS),
    "slots-from-pandas.csv": table(["", *range(6)], *headed(str, PADDED)),
    "slots-from-r.csv": table(
        [f"V{number}" for number in range(1, 7)], *([cell or "NA" for cell in row] for row in PADDED)
    ),
    "slots-with-title.csv": table(["Export"] + [""] * 5, SLOTS, *PADDED),
    "slots-with-names.csv": table(["Customer", *SLOTS], *headed("c{}".format, PADDED)),
    "slots-with-dates.csv": table(["id", "Day", *SLOTS], *headed(str, headed(lambda _: "Mon", PADDED))),
    "lines.csv": table(["Beleg", "Ware"], *LINES),
    "lines-headerless.csv": table(*LINES),
    "lines-with-prices.csv": table(["Beleg", "Ware", "Land"], *((*line, "DE") for line in LINES)),
    "lines-of-a-store.csv": table(
        ["Row ID", "Order ID", "Customer ID", "Category", "Product Name", "Discount"],
        *((row, f"CA-{key}", key % 9, good[:3], good, 0.2) for row, (key, good) in enumerate(LINES)),
    ),
    "lines-with-returns.csv": table(
        ["BillNo", "Itemname", "Qty", "Price"],
        *((*line, "1,5", "0,8") for line in LINES),
        *((*line, "0,8") for line in RETURNS),
        between=";",
    ),
    "members-and-days.csv": table(
        ["customer_id", "date", "product"], *((key // 4, f"{key % 4 + 1}/1/21", good) for key, good in LINES)
    ),
    "ratings.csv": table(
        ["userId", "movie", "rating", "timestamp"], *((*line, 3.5, row) for row, line in enumerate(LINES))
    ),
    "counts.csv": table(GOODS, *COUNTS),
    "counts-with-blanks.csv": table(GOODS, *([count or "" for count in row] for row in COUNTS)),
    "counts-with-names.csv": table(["who", *GOODS], *headed("c{}".format, COUNTS)),
    "counts-with-remarks.csv": table([*GOODS, "remark"], *([*row, "checked"] for row in COUNTS)),
    "counts-with-numbers.csv": table(["nr", *GOODS], *headed(str, COUNTS)),
    "counts-from-r.txt": table(
        [f'"{good}"' for good in GOODS], *headed(lambda number: f'"{number + 1}"', COUNTS), between=" "
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_all_advice_reads_the_file_rightly(reads, name):
    for database in readings(lambda **options: reads(FILES[name], name, **options)):
        assert contents(database) == certain(*BASKETS)


@pytest.mark.parametrize(
    "name", [name for name in FILES if name.split(".")[0] in ("ragged", "padded", "slots")]
)
def test_plain_baskets_need_no_option(reads, name):
    assert contents(reads(FILES[name], name)) == certain(*BASKETS)
    assert contents(reads(FILES[name], name, layout="slots")) == certain(*BASKETS)


@pytest.mark.parametrize(
    ("name", "text", "readings_offered"),
    [
        ("a.txt", "a b 0.9\nb 1\n", [[({"a", "b"}, 0.9), ({"b"}, 1)]]),
        ("a.txt", "a,b,c\nd\n", [certain("abc", "d")]),
        ("a.txt", "#a #b\n#c\n", [certain(["#a", "#b"], ["#c"])]),
        ("a.txt", "a size:1\nb\n", [certain(["a", "size:1"], "b")]),
        ("a.txt", "age:30 size:2\n", [certain(["age:30", "size:2"])]),
        ("a.txt", "1 0 1\n0 1 1\n1 0 0\n", [certain("13", "23", "1")]),
        ("a.txt", "1 3:0.5 4:0.25\n1 4:1\n", [[{"3": 0.5, "4": 0.25}, {"4": 1}]]),
        ("a.txt", "a:0.5 a:0.75\n", [[{"a": 0.75}], [{"a": 0.875}]]),
        ("a.csv", "a b : 0.9\nb : 0.5\n", [[({"a", "b"}, 0.9), ({"b"}, 0.5)]]),
        ("a.csv", "a\tb:0.5\t0.25\nb:1\n", [[{"a": 0.5, "b": 0.25}, {"b": 1}]]),
        ("a.csv", "1 2\n2 3\n", [certain("12", "23")]),
        ("a.csv", "no,a,b\n1,2,0\n2,0,3\n", [certain("a", "b")]),
        ("a.csv", "id,item,p\n1,a,0.5\n1,b,0.25\n", [[{"a": 0.5, "b": 0.25}], certain("ab")]),
        ("a.csv", "id,item,prob\n1,a,0.5\n1,b,0.5\n", [[({"a", "b"}, 0.5)], [{"a": 0.5, "b": 0.5}]]),
        ("a.csv", "id,item,qty\n1,a,2 kg\n1,b,1 l\n", [certain("ab")]),
        ("a.csv", "x,y\na,b\nb,a\n", [certain("ab", "ab"), certain(["x=a", "y=b"], ["x=b", "y=a"])]),
    ],
)
def test_each_likely_reading_is_offered_and_no_other(reads, name, text, readings_offered):
    with pytest.raises(InputError) as doubt:
        reads(text, name)
    assert [
        contents(reads(text, name, **options)) for options in advice_in(str(doubt.value))
    ] == readings_offered


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "a,b : 0.9\nb : 0.5\n"),
        ("a.txt", "0.9 a b\n0.5 a\n"),
        ("a.txt", "a:0.5 b\n"),
        ("a.txt", '"whole milk" tea\n'),
        ("a.txt", "a:0.5 b:0.25\nb:3\n"),
        ("a.csv", "a,b\n0.5,0\n0.25,1\n3,0\n"),
        ("a.csv", "id,items\n1,a:0.5 b:0.25\n"),
        ("a.csv", "id,item\n1,a\n1,b\nTotal,2\n"),
        ("a.csv", "id,item,qty\n1,a,-1\n1,b,\n"),
        ("a.csv", "id,item,qty\n1,a,-1 kg\n1,b,2 kg\n"),
        ("a.csv", "id,a,b\n,-,-\n1,2,0\n2,0,3\n"),
        ("a.csv", "sky,wind\nwet,low\ndry\nwet,high\ndry,low\n"),
    ],
)
def test_no_option_is_advised_for_a_faulty_file(reads, name, text):
    with pytest.raises(InputError) as refusal:
        reads(text, name)
    assert advice_in(str(refusal.value)) == []


@pytest.mark.parametrize(
    "cells",
    [
        {"Q1": ("yes", "no"), "Q2": ("yes", "no"), "Q3": ("yes", "no", "")},
        {"age": range(20, 60), "sex": "mf", "job": ("cook", "vet")},
        {"class": "123", "deck": "abcdefg", "fare": range(100, 190)},
        {"Type 1": "abcdefghijklmnopqrst", "Type 2": ("a", "b", ""), "size": "SL", "home": "xy", "age": "uv"},
        {"order": ("ants", "bees"), "wings": ("none", "two"), "legs": "68"},
    ],
    ids=" ".join,
)
def test_attributes_are_still_attributes(reads, cells):
    draw = random.Random(3)
    rows = sorted([draw.choice(values) for values in cells.values()] for _ in range(200))
    expected = [[f"{name}={cell}" for name, cell in zip(cells, row, strict=True) if cell] for row in rows]
    assert contents(reads(table(cells, *rows), "a.csv")) == certain(*expected)
