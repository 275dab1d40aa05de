"""Invented files in the shapes that tools and people save: each reads rightly, asks, or is refused."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpfci import InputError
from dpfci.readers.loading import load_database as read
from tests.readers.helpers import advice_in, certain, contents, groups_of, records_of
from tests.readers.test_kinds import table

EXPORTS = Path(__file__).parent / "exports"


def expected_support(database, *items):
    return sum(
        weight * np.prod([{str(label): own for label, own in held.items()}.get(item, 0) for item in items])
        for record in records_of(database)
        for weight, held in record
    )


def offered(source, **options):
    """The options of each choice in the stop, which has one to a line."""
    with pytest.raises(InputError) as stop:
        read(source, **options)
    lines = str(stop.value).splitlines()[1:]
    assert lines and all(line.startswith(("Pass `", "Or pass `")) for line in lines)
    return [advice_in(line)[0] for line in lines]


DETECTIONS = {"dog": 3.25, "ball": 2.6, "dog ball": 2.385}
ASKED = {
    "detections.csv": ({"transaction": "Image Name", "item": "Prediction"}, 4, DETECTIONS),
    "detections-no-header.csv": (
        {"header": False, "transaction": 1, "item": 2, "probability": 3},
        3,
        {"dog": 2.35, "ball": 1.7},
    ),
    "camera-trap.json": (
        {"item": "detections.category", "probability": "detections.conf"},
        3,
        {"1": 1.7, "2": 0.5},
    ),
    "yolo-labels": ({"per_file": True, "item": 1, "probability": 6}, 3, {"0": 1.7, "16": 1.3}),
    "top-two.csv": (
        {"item": ["p1", "p2"], "probability": ["p1_conf", "p2_conf"], "exclusive": True},
        4,
        {"pug": 2.3, "boxer": 0.8, "collie": 0.55},
    ),
    "links.csv": (
        {"links": ["unique_id_l", "unique_id_r"]},
        4,
        {"city_l=Leeds": 1 - 1 / (1 + 7 / 3 + 1 / 4) + 1 - 1 / (1 + 9 + 1 / 19)},
    ),
    "time-last.csv": ({"transaction": "receipt", "item": "product"}, 2, {"bun latte": 2}),
    "windows-1252.csv": ({"encoding": "cp1252"}, 2, {"crème thé": 2}),
    "survey.csv": ({"transaction": "RespondentID"}, 24, {}),
    "members.csv": ({"layout": "attributes"}, 14, {}),
    "mostly-fractions.csv": ({"bins": {"tilt": 3}}, 12, {}),
    "minus-999.csv": ({"missing": ["-999"]}, 13, {}),
}


@pytest.mark.parametrize("name", ASKED)
def test_it_asks_and_its_first_choice_is_right(name):
    options, size, supports = ASKED[name]
    database = read(EXPORTS / name, **options)
    assert len(database) == size
    assert {items: expected_support(database, *items.split()) for items in supports} == pytest.approx(
        supports
    )
    assert read(EXPORTS / name, **offered(EXPORTS / name)[0]).fingerprint == database.fingerprint


@pytest.mark.parametrize(
    ("name", "supports"),
    [
        ("pami-frame.csv", {("green tea",): 2, ("oats",): 2, ("figs",): 2}),
        ("wrapped-array.csv", {("fig",): 3, ("oat",): 2, ("tea",): 1}),
        ("counts.basket", {("oats",): 5, ("oats", "figs"): 3}),
        ("spaces.json", {("oats", "tea"): 2}),
        ("comment.arff", {("tea",): 3, ("oats",): 2, ("spend=small",): 2}),
        ("string-parts", {("oats", "tea"): 2}),
    ],
)
def test_it_reads(name, supports):
    database = read(EXPORTS / name)
    assert {items: expected_support(database, *items) for items in supports} == supports


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("delta-orders", "Delta table.*deltalake"),
        ("delta-orders/*.parquet", "Delta table"),
        ("delta-orders/**/*.parquet", "Delta table"),
        ("spark-quotes.csv", "line 2.*Spark"),
    ],
)
def test_it_is_refused_by_name(name, words):
    with pytest.raises(InputError, match=words):
        read(EXPORTS / name)


def counts(database, start=""):
    pairs = zip(database.labels.to_pylist(), database.item_counts.tolist(), strict=True)
    return [count for label, count in pairs if label.startswith(start)]


def test_marks_of_unknown_cells_give_no_items():
    assert not [own for own in read(EXPORTS / "from-r.csv").labels.to_pylist() if own.endswith("=NA")]
    assert counts(read(EXPORTS / "question-marks.csv"), "temp") == [3, 3, 3]
    assert counts(read(EXPORTS / "minus-999.csv", missing=["-999"]), "temp") == [3, 3, 3]


def test_bins_that_cut_nothing_are_an_error():
    with pytest.raises(InputError, match="`bins`"):
        read(EXPORTS / "scaled.csv", bins=3)
    assert counts(read(EXPORTS / "scaled.csv", bins={"length": 3, "width": 3})) == [3] * 6
    with pytest.raises(InputError, match="`bins`"):
        read(pd.DataFrame({"sky": ["sun", "rain"], "wind": ["low", "high"]}), bins=3)


def test_a_survey_keeps_its_answers_whole():
    labels = read(EXPORTS / "survey.csv", transaction="RespondentID").labels.to_pylist()
    assert len(labels) == 8 and "Household Income=$50,000 - $99,999" in labels


@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("size", [0.002, 0.02, 0.2])
def test_a_softmax_keeps_its_rivals_beside_a_small_column(place, size):
    assert groups_of(read(EXPORTS / "softmax-and-seconds.csv")) == [["cat", "dog", "fox"]]
    draw = np.random.default_rng(place)
    frame = pd.DataFrame(draw.dirichlet([1] * 4, 300).round(5), columns=list("abcd"))
    frame.insert(place, "seconds", (draw.uniform(0.5, 1, 300) * size).round(5))
    assert groups_of(read(frame)) == [list("abcd")]


@pytest.mark.parametrize("classes", [20, 200])
def test_the_best_scores_of_a_flat_softmax_are_asked_about(classes):
    scores = np.random.default_rng(1).dirichlet([5] * classes, 200)
    rows = [(row, f"c{own}", scores[row, own]) for row in range(200) for own in np.argsort(-scores[row])[:3]]
    frame = pd.DataFrame(rows, columns=["image", "label", "score"])
    assert offered(frame) == [{"exclusive": True}, {"exclusive": False}]


@pytest.mark.parametrize(
    "header",
    [("file", "class", "conf"), ("Photo", "Species", "Score"), ("frame", "name", "confidence")],
)
def test_a_detectors_table_is_never_a_transaction_to_a_detection(tmp_path, header):
    draw = random.Random(2)
    rows = [
        (f"{image}.jpg", label, round(draw.uniform(0.3, 1), 2))
        for image in range(40)
        for label in draw.sample(["dog", "cat", "ball", "car", "cup"], draw.randint(1, 3))
    ]
    (tmp_path / "a.csv").write_text(table(header, *rows))
    assert len(read(tmp_path / "a.csv", **offered(tmp_path / "a.csv")[0])) == 40


@pytest.mark.parametrize(
    "cells",
    [
        lambda row: f"u{row * 7919:07}",
        lambda row: (
            f"I came on day {row % 50} and found the staff kind, though the room was rather cold at night"
        ),
    ],
    ids=["ids", "long text"],
)
def test_ids_and_long_text_never_become_items_unasked(cells):
    frame = pd.DataFrame({"sky": ["sun", "rain"] * 50, "wind": ["low", "low", "high", "gale"] * 25})
    frame["odd"] = list(map(cells, range(100)))
    databases = [read(frame, **options) for options in offered(frame)]
    assert ["sky=rain", "sky=sun", "wind=gale", "wind=high", "wind=low"] in [
        own.labels.to_pylist() for own in databases
    ]


@pytest.mark.parametrize("fmt", ["%.18e", "%.4e", "%.3f"])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_what_numpy_saves(tmp_path, fmt, delimiter):
    scores = np.random.default_rng(0).uniform(0.1, 1, (50, 4)).round(3)
    np.savetxt(tmp_path / "a.csv", scores, delimiter=delimiter, fmt=fmt)
    options = offered(tmp_path / "a.csv")[0]
    assert options["header"] is False
    rows = contents(read(tmp_path / "a.csv", **options))
    assert np.allclose([list(row.values()) for row in rows], scores, atol=1e-12, rtol=0)


def test_images_with_no_annotation_count(reads):
    coco = {
        "images": [{"id": number} for number in range(10)],
        "categories": [{"id": 1, "name": "dog"}, {"id": 7, "name": "sports ball"}],
        "annotations": [
            {"image_id": image, "category_id": own} for image, own in [(2, 1), (2, 7), (5, 1), (9, 7)]
        ],
    }
    database = reads(json.dumps(coco), "a.json")
    held = dict(zip(database.row_ids.to_pylist(), contents(database), strict=True))
    assert len(held) == 10 and [held[2], held[5], held[0]] == certain(["dog", "sports ball"], ["dog"], [])


def test_splinks_pairs_may_be_versions_as_they_stand():
    database = read(EXPORTS / "links.csv", **offered(EXPORTS / "links.csv")[1])
    assert expected_support(database, "city_l=Leeds") == pytest.approx(1.85)


def test_links_take_a_sure_one():
    links = pd.read_csv(EXPORTS / "sure-link.csv").assign(entry=range(3))
    assert expected_support(read(links, links=["person_id", "entry"]), "town=Leeds") == pytest.approx(1.9)
