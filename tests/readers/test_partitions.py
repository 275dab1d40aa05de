"""Read in parts, a source gives the database that it gives whole, or the same stop."""

import gzip
import random
import re
import shutil
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.errors import InputError
from dpfci.readers.infer import rivals
from dpfci.readers.schema import Dialect
from dpfci.readers.sources import source as sources
from dpfci.storage.part_store import LocalPartStore
from tests.readers import test_kinds, test_rivals, test_round_trip, test_slices, test_versions
from tests.readers.both_ways import (
    check,
    either,
    estimated_bytes,
    in_parts,
    saved,
    small_parts,  # noqa: F401
    stop,
)


def in_files(frame, folder, write):
    shutil.rmtree(folder / "parts", ignore_errors=True)
    (folder / "parts").mkdir()
    for number, start in enumerate(range(0, len(frame), 9)):
        write(frame[start : start + 9], folder / "parts" / f"part.{number}.csv")
    return folder / "parts"


def written(name, write=None):
    def source(frame, folder):
        (write or test_round_trip.WRITERS[name])(frame, folder / name)
        return folder / name

    return source


SOURCES = {
    **{name: written(name) for name in ("a.csv", "indexed.csv.gz", "row-names.tsv", "a.parquet", "a.jsonl")},
    "row groups": written("a.parquet", lambda frame, path: frame.to_parquet(path, row_group_size=3)),
    "folder": lambda frame, folder: in_files(frame, folder, test_round_trip.WRITERS["a.csv"]),
    "url": lambda frame, folder: f"file://{in_files(frame, folder, test_round_trip.WRITERS['a.csv'])}/*.csv",
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=5),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("layout", ["long", "lists", "slots", "attributes", "matrix", "amounts"])
def test_each_layout_from_each_source(tmp_path, layout, source):
    for uncertain in ["none", "rows", "items"][: 3 if layout in ("long", "matrix") else 2]:
        frame = test_round_trip.frame_of(
            layout, *test_round_trip.drawn(layout + source, uncertain), uncertain
        )
        check(
            SOURCES[source](frame, tmp_path),
            1 + (source not in ("a.parquet", "row groups") or layout != "lists"),
            quantity=layout == "amounts" or None,
        )


@pytest.mark.parametrize("name", ["data", "data.gz"])
@pytest.mark.parametrize("form", test_round_trip.TEXTS)
def test_text(tmp_path, form, name):
    uncertain, write = test_round_trip.TEXTS[form]
    path = saved(tmp_path / name, write(*test_round_trip.drawn(form, uncertain)))
    check(path, 1 if "json" in form else 2, ignore="kale")


@pytest.mark.parametrize("name", test_kinds.FILES)
def test_the_files_that_people_mine(tmp_path, name):
    path = saved(tmp_path / name, test_kinds.FILES[name])
    assert either(path) is not None


ORDERS = {
    "grouped": lambda frame: frame.sort_values("who", key=lambda ids: ids.str[1:].astype(int), kind="stable"),
    "grouped in no order": lambda frame: frame.sort_values(
        "who", key=lambda ids: ids.str[::-1], kind="stable"
    ),
    "scattered": lambda frame: frame.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("source", ["a.csv", "row groups", "dask"])
def test_transactions_and_versions_may_lie_anywhere(tmp_path, source, order):
    for seed in range(1, 5):
        _, groups, rows = test_versions.drawn(seed, whole=seed == 4)
        rows = pd.concat([rows.assign(who=rows["who"] + str(copy)) for copy in range(3)], ignore_index=True)
        for shape in ("long", "matrix"):
            frame, options = test_versions.SOURCES[shape](rows)
            frame = ORDERS[order](frame).reset_index(drop=True)
            check(SOURCES[source](frame, tmp_path), exclusive=groups, **options)


def test_returns_and_repeats_meet_across_partitions(tmp_path):
    draw = random.Random(0)
    rows = [
        (draw.randrange(40), draw.choice("abc"), draw.choice([-2, 1, 1]), draw.random()) for _ in range(300)
    ]
    check(
        saved(tmp_path / "a.csv", test_kinds.table(["id", "item", "qty", "score"], *rows)), duplicates="any"
    )


@pytest.mark.parametrize(
    "options", [{"on": "both"}, {"alternatives": 30}, {"alternatives": 3, "exclusive": 4}], ids=str
)
def test_generated_data(tmp_path, options):
    dpfci.generate("T5I3D120P30", output=tmp_path / "a.txt", **options)
    check(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "options", [{}, {"bins": 7}, {"bins": {"speed": 2, "mass": [3]}, "errors": {"SPEED": "sd"}}], ids=str
)
def test_mixed_tables(tmp_path, monkeypatch, options):
    monkeypatch.setattr(sources, "PART_BYTES", 3000)
    monkeypatch.setattr(rivals, "SAMPLE", (50, 10, 400))
    frame = pd.concat([test_slices.mixed()] * 6, ignore_index=True)
    frame["mass"] = np.sort(np.random.default_rng(0).uniform(1, 9, len(frame))).round(1)
    assert (
        "rivals {'cat', 'dog', 'owl'}" in check(SOURCES["a.csv"](frame, tmp_path), **options).origin.reading
    )


def test_equal_counts_are_exact_with_any_ties():
    draw = np.random.default_rng(0)
    for _ in range(25):
        values = (draw.lognormal(1, 1, 300).round(draw.integers(3)) + 1.5) * (
            draw.random(300) < draw.random()
        )
        frame = dd.from_pandas(pd.DataFrame({"v": values}), npartitions=int(draw.integers(2, 5)))
        assert (either(frame, bins={"v": int(draw.integers(2, 9))}) is None) == (len(set(values)) == 1)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_no_cut_falls_in_a_quoted_cell(tmp_path, name):
    draw = random.Random(1)
    cells = ['"x\n1,y\n2,z"', '"say ""a"",\n"', '5" nail', "b", '"' + "3,long\n" * 90 + '"']
    check(
        saved(
            tmp_path / name,
            test_kinds.table(["id", "item"], *((row // 3, draw.choice(cells)) for row in range(90))),
        )
    )


def test_what_only_a_late_row_shows(tmp_path):
    check(saved(tmp_path / "a.csv", "a,b\n" + "1,0\n" * 500 + "0.5,1\n"))
    check(saved(tmp_path / "a.txt", "a b\n" * 500 + "rare\n"), ignore="rare")
    check(saved(tmp_path / "b.txt", "@ITEM=1=jam\n" + "1\n" * 900 + "@ITEM=2=jam\n2\n"))
    check(saved(tmp_path / "c.txt", "p=a:0.5 q=a:0.5 q=b:0.25\n" * 99 + "p=a:0.5 p=b:0.25 q=a:0.9 q=b:0.9\n"))
    frames = [pd.DataFrame({"id": [1, 1], "item": [7, 8]}), pd.DataFrame({"id": [1, 2], "item": ["x", "7"]})]
    check(dd.from_map(lambda at: frames[at], [0, 1], meta=frames[1], enforce_metadata=False), 1)


ROWS = "".join(f"{row},x,{row % 7},0.5\n" for row in range(300))


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.txt", "a b : 0.5\n" * 300 + "a : 1.5\n", {}, r"a\.txt line 301: probability 1\.5"),
        ("a.txt.gz", "a b : 0.5\n" * 300 + "a : 1.5\n", {}, r"a\.txt\.gz line 301: probability 1\.5"),
        ("a.txt", "a:0.5 b:0.5\r\n" * 300 + "a:0.5 b:0.75\r\n", {"exclusive": True}, "line 301: the rival"),
        (
            "a.csv",
            "Title\nid,item,n,score\n" + ROWS + "0,y,1,7\n",
            {"layout": "long"},
            "line 303, column 'score'",
        ),
        ("a.csv", "id,sky,n,prob\n" + ROWS + "0,y,1,0.5\n", {}, "ids in 'id' repeat.*`alternatives`"),
        ("a.csv", "who_id,sky,n,prob\n" + ROWS + "0,y,1,0.5\n", {}, "ids in 'who_id' repeat.*`alternatives`"),
        ("a.csv", "a,b\nb,a,c\nc\n" * 150 + 'a,"b\n', {}, "line 451: a quote"),
        ("a.csv", "a,b\nb,c\nc\n\n" * 150 + "a,c\n", {"exclusive": ["a", "c"]}, "line 601: the rival"),
        ("a.jsonl", '{"id": 1, "item": "a"}\n\n' * 600 + '{"id": 1,\n', {}, "line 1201: this is not JSON"),
        ("a.jsonl", '{"a": 0.5}\n\n' * 600 + '{"a": "x"}\n', {}, "line 1201, column 'a'"),
        ("a.csv", "id,sky,n,prob\n" + ROWS + "Total,,,1\n", {}, "line 302.*totals"),
        ("a.csv", "id,sky,n,prob\n" + ROWS + "1,2\n", {}, "line 302: 2 cells"),
        ("a.csv", "id,sky,n,prob\n" + ROWS + "0,y,1,0.75\n", {"alternatives": "id"}, "record '0' have"),
        ("a.txt", "a b\n" * 300, {"ignore": "c"}, "'c', which is no item"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_a_late_fault_has_its_true_place(tmp_path, name, text, options, message):
    assert re.search(f"(?s){message}", stop(saved(tmp_path / name, text), **options))


def test_suggested_rivals_stop_the_reading(tmp_path):
    table = test_rivals.long(test_rivals.softmax(60, list("abcdef"), sharpness=0.3), best=3)
    with pytest.raises(InputError, match="`exclusive=True`"):
        in_parts(SOURCES["a.csv"](table, tmp_path))


def test_a_path_that_a_worker_cannot_see_is_named(tmp_path):
    path = saved(tmp_path / "a.txt", "a b\n" * 300)
    (reader, load), *_ = sources.Source(path).parts(Dialect("csv"), LocalPartStore(1, 1 << 30))
    path.unlink()
    with pytest.raises(InputError, match=r"a worker cannot see .*a\.txt"):
        reader(load)


def test_the_summary_counts_over_all_partitions(tmp_path):
    reading = check(saved(tmp_path / "a.txt", "# note\na b\n" * 300), ignore="a").origin.reading
    assert reading.startswith(
        "text in the FIMI form (a b c), 300 comment lines skipped, 1 item ignored, read in"
    )


@pytest.mark.parametrize("on", ["rows", "items"])
def test_the_estimate_is_near(tmp_path, on):
    database = dpfci.generate("T10I4D20K", on=on)
    sources = [tmp_path / "a.txt", tmp_path / "a.txt.gz", f"{tmp_path}/parts/"]
    for source in sources:
        dpfci.generate("T10I4D20K", on=on, output=source)
    lists = np.split(database.items, database.offsets[1:-1])
    pd.DataFrame({"items": lists, "prob": database.row_probabilities}).to_parquet(tmp_path / "a.parquet")
    size = 16 * len(database) + (4 if on == "rows" else 12) * len(database.items)
    for source in sources + [tmp_path / "a.parquet"] * (on == "rows"):
        assert 0.7 * size < estimated_bytes(source, {}) < 1.4 * size
    for source in ("-", tmp_path / "none", [["a"]], database, pd.DataFrame({"a": [1]})):
        assert estimated_bytes(source, {}) is None
    assert estimated_bytes(sources[0], {"alternatives": [1]}) is None


def test_the_estimate_imports_nothing_heavy(tmp_path):
    code = "import sys; from dpfci.readers.sources import source"
    code += "; assert source.estimated_size(sys.argv[1], source.ReadOptions())"
    code += "; assert not {'numba', 'dask', 'pandas'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code, saved(tmp_path / "a.txt", "a b\n")], check=True)


def test_a_gzip_with_a_small_first_member_is_not_underestimated(tmp_path):
    text = "".join(f"a{row % 97} b{row % 89} : 0.5\n" for row in range(100_000)).encode()
    (tmp_path / "one.gz").write_bytes(gzip.compress(text))
    (tmp_path / "two.gz").write_bytes(gzip.compress(b"# by me\n") + gzip.compress(text))
    assert estimated_bytes(tmp_path / "two.gz", {}) == pytest.approx(
        estimated_bytes(tmp_path / "one.gz", {}), rel=0.1
    )


@pytest.mark.parametrize("order", ["sorted", "scattered"])
def test_windows_context_and_total(tmp_path, order):
    draw = random.Random(0)
    rows = [
        (f"r{file}", f"s{file % 3}", draw.randrange(900), draw.choice("abc"), draw.random())
        for file in range(30)
        for _ in range(9)
    ]
    rows = rows if order == "sorted" else draw.sample(rows, len(rows))
    options = {
        "transaction": "rec",
        "item": "bird",
        "window": {"at": 60},
        "context": "site",
        "duplicates": "any",
        "total": 999,
    }
    header = ["rec", "site", "at", "bird", "score"]
    check(saved(tmp_path / "a.csv", test_kinds.table(header, *rows)), **options)
    rows.append((rows[0][0], "elsewhere", *rows[0][2:]))
    assert "line 272, column 'site'" in stop(
        saved(tmp_path / "a.csv", test_kinds.table(header, *rows)), **options
    )


def test_files_as_transactions_and_other_encodings(tmp_path):
    (tmp_path / "labels").mkdir()
    for number in range(60):
        (tmp_path / "labels" / f"{number}.txt").write_text(
            "".join(f"{item} 0.5 0.5 0.1 0.1 0.9\n" for item in range(number % 3))
        )
    assert either(tmp_path / "labels") == {"per_file": True, "item": 1, "probability": 6}
    (tmp_path / "a.csv").write_text(
        "id,item\n" + "".join(f"{row // 2},th\u00e9{row % 3}\n" for row in range(200)), "utf-16"
    )
    assert either(tmp_path / "a.csv") == {"encoding": "utf-16"}
