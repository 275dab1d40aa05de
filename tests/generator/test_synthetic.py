import io
import itertools

import numpy as np
import pytest
import scipy.stats

from dpfci import generate, read
from dpfci.errors import InputError
from dpfci.generator import quest
from dpfci.generator.synthetic import draw_probabilities
from tests.readers.helpers import contents, groups_of


@pytest.mark.parametrize(
    ("name", "length", "rows", "items"),
    [
        ("T20I10D30KP40", 20, 30_000, 40),
        ("t10.i4.d20k", 10, 20_000, 1000),
        ("T2.5I8D0.01MN90", 2.5, 10_000, 90),
        ("T1I1D5P1", 1, 5, 1),
    ],
)
def test_the_name_gives_the_shape(name, length, rows, items):
    database = generate(name)
    assert len(database) == rows
    assert 0.9 * items <= len(database.labels) <= items
    assert len(database.items) / rows == pytest.approx(length, rel=0.02)
    assert np.diff(database.offsets).min() >= 1


def test_rows_hold_patterns():
    database = generate("T10I4D20K")
    flags = np.zeros((len(database), len(database.labels)), np.float32)
    flags[np.repeat(np.arange(len(database)), np.diff(database.offsets)), database.items] = 1
    independent = np.outer(database.item_counts, database.item_counts) / len(database)
    assert np.triu(flags.T @ flags > 5 * independent + 20, 1).sum() > 500


@pytest.mark.parametrize("on", ["rows", "items"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_file_holds_the_seeds_database(tmp_path, monkeypatch, on, name):
    monkeypatch.setattr(quest, "_CHUNK", 500)
    database = generate("T5I3D450P5000", on=on, seed=7)
    generate("T5I3D450P5000", on=on, seed=7, output=tmp_path / name)
    assert contents(read(tmp_path / name)) == contents(database)
    assert read(tmp_path / name).fingerprint == database.fingerprint
    assert (database.item_probabilities is not None) == (on == "items")
    assert generate("T5I3D450P5000", on=on, seed=8).fingerprint != database.fingerprint


@pytest.mark.parametrize(
    "options",
    [
        {"on": "both"},
        {"on": "both", "mean": 1, "variance": 0},
        {"alternatives": 3},
        {"exclusive": 4},
        {"alternatives": 7, "exclusive": 2},
    ],
    ids=str,
)
def test_every_sort_of_data_reads_back(tmp_path, monkeypatch, options):
    monkeypatch.setattr(quest, "_CHUNK", 500)
    database = generate("T5I3D450P30", seed=7, **options)
    generate("T5I3D450P30", seed=7, output=tmp_path / "a.txt", **options)
    assert read(tmp_path / "a.txt").fingerprint == database.fingerprint
    assert np.array_equal(database.items, generate("T5I3D450P30", seed=7).items)
    assert len(database) == -(-450 // options.get("alternatives", 1))
    size = options.get("exclusive", 1)
    groups = [map(str, range(first, min(first + size, 31))) for first in range(1, 30, size) if size > 1]
    assert groups_of(database) == sorted(map(sorted, groups))


def test_a_folder_of_parts_has_the_rows_of_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(quest, "_CHUNK", 100)
    options = {"alternatives": 7, "exclusive": 2}
    generate("T5I3D450P30", output=f"{tmp_path}/parts/", **options)
    assert len(list((tmp_path / "parts").iterdir())) == 3
    assert read(tmp_path / "parts").fingerprint == generate("T5I3D450P30", **options).fingerprint
    with pytest.raises(InputError, match="is not empty"):
        generate("T5I3D50", output=tmp_path / "parts")


def test_the_rows_are_those_of_the_first_release():
    assert generate("T5I3D450", seed=7).fingerprint.startswith("aa459a5d85b1")
    assert generate("T5I3D450", on="items", seed=7).fingerprint.startswith("3e4250038948")


def test_the_rows_do_not_depend_on_the_probabilities():
    stream = io.BytesIO()
    generate("T5I3D50", mean=1, variance=0, output=stream)
    lines = [line.split(" : ") for line in stream.getvalue().decode().splitlines()]
    assert [(set(items.split()), chance) for items, chance in lines] == [
        (set(row), "1") for row in contents(generate("T5I3D50", on="items"))
    ]


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, scipy.stats.truncnorm(-0.8 / 0.1**0.5, 0.2 / 0.1**0.5, 0.8, 0.1**0.5)),
        ({"mean": 0.5, "variance": 0.25}, scipy.stats.truncnorm(-1, 1, 0.5, 0.5)),
        ({"distribution": "uniform"}, scipy.stats.uniform(0, 1)),
        ({"distribution": "uniform", "mean": 0.9, "variance": 0.03}, scipy.stats.uniform(0.6, 0.4)),
    ],
)
def test_draws_outside_the_range_are_drawn_again(options, law):
    draws = draw_probabilities(20_000, **options)
    assert 0 < draws.min() <= draws.max() <= 1
    assert scipy.stats.kstest(draws, law.cdf).pvalue > 0.001


def test_an_interrupted_run_leaves_the_old_file(tmp_path, monkeypatch):
    chunks = quest.RowMaker.chunks

    def interrupted(model):
        yield from itertools.islice(chunks(model), 9)
        raise KeyboardInterrupt

    monkeypatch.setattr(quest.RowMaker, "chunks", interrupted)
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        generate("T5I3D50", output=tmp_path / "a.txt")
    monkeypatch.setattr(quest, "_CHUNK", 10)
    with pytest.raises(KeyboardInterrupt):
        generate("T5I3D50", output=f"{tmp_path}/parts/")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "T20"}, "not a name like"),
        ({"name": "T50I4D1KP40"}, "at most the number of items"),
        ({"name": "T10I4D9000M"}, "above the limit"),
        ({"mean": 0}, "`mean`"),
        ({"variance": float("nan")}, "`variance`"),
        ({"distribution": "beta"}, "`distribution`"),
        ({"on": "cells"}, "`on`"),
        ({"alternatives": 0}, "`alternatives`"),
        ({"exclusive": True}, "`exclusive`"),
        ({"seed": -1}, "`seed`"),
        ({"output": "a.parquet"}, "is text"),
        ({"output": "no/such/folder/a.txt"}, "there is no folder"),
    ],
)
def test_senseless_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        generate(**{"name": "T5I3D50", **options})
