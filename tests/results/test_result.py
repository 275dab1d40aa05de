import io
import pickle
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import dpfci
from dpfci import Database
from dpfci.api.result import Result
from dpfci.engines.options import Options
from dpfci.errors import RunError
from dpfci.results import batches, headroom
from dpfci.results.provenance import Provenance
from dpfci.results.string_take import take_strings
from tests.results.samples import AWKWARD, Sample


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_SIZE", 40)


@pytest.mark.parametrize("labels", [AWKWARD, [3, -1, 2**62], list(range(1000))])
def test_conversions_give_the_rows(labels):
    sample = Sample(labels)
    result = sample.result(cuts=[0, 3, 3, 41])
    assert len(result) == 50
    assert list(result) == result.to_arrow().to_pylist() == sample.rows
    assert result.to_arrow().schema.types[0] == pa.list_(pa.array(labels).type)
    assert result.to_arrow().schema.field("method").type == pa.string()
    frame = result.to_pandas()
    assert frame.to_dict("records") == [{**row, "itemset": frozenset(row["itemset"])} for row in sample.rows]
    assert list(frame.columns) == result.columns
    assert list(frame.index) == list(range(50))
    assert list(pickle.loads(pickle.dumps(result))) == sample.rows


def test_empty_result_has_its_columns_and_says_why():
    result = Sample(size=0).result()
    result.note = "the best item falls short"
    columns = [
        "itemset",
        "count",
        "expected_support",
        "frequent_probability",
        "probability",
        "error",
        "method",
    ]
    assert list(result.to_pandas().columns) == result.to_arrow().column_names == columns
    assert list(result) == []
    assert len(result.rules()) == 0
    for text in (result.summary(), repr(result), result._repr_html_()):
        assert "0 itemsets" in text
        assert "the best item falls short" in text


def test_summary_counts_both_sides_of_the_border():
    sample = Sample(size=9)
    with sample.sink() as sink:
        sink.add(sample.found(0, 0, borderline_out=2))
        sink.add(sample.found(borderline_out=1))
        assert Result(sink.finish()).summary() == (
            "9 itemsets in 2 transactions (closed: P(support >= 2 and closed) > 0.8); "
            "4 sampled; borderline: 2 kept, 3 left out"
        )


def test_each_definition_has_its_own_words():
    choices = [Options(kind=kind) for kind in ("closed", "support-closed", "frequent", "maximal")]
    choices += [
        Options(kind="frequent", method="poisson"),
        Options(kind="frequent", min_expected_support=2.5),
    ]
    assert len({options.definition for options in choices}) == len(choices)
    assert all(options.definition.startswith(options.kind) for options in choices)


def test_provenance_names_items_by_label():
    provenance = Provenance.of(Database.from_rows([["x", "y"]]), Options(include=(1,), exclude=(0,)))
    assert (provenance.options["include"], provenance.options["exclude"]) == (["y"], ["x"])


def test_leading_rows_rank_across_batches():
    sample = Sample([f"i{number}" for number in range(99)], 99, Options(kind="support-closed"))
    best = sorted(sample.rows, key=lambda row: (-row["probabilistic_support"], -row["expected_support"]))
    _, *lines, footer = sample.result().to_text(7).splitlines()
    assert [line.split()[:-4] for line in lines] == [row["itemset"] for row in best[:7]]
    assert "92 more" in footer


def test_labels_cannot_command_a_terminal_or_a_page():
    result = Sample(AWKWARD).result()
    result.note = "\x1b[2J"
    stream = io.StringIO()
    result.write(stream)
    assert len(stream.getvalue().splitlines()) == 51
    for text in (result.to_text(50), repr(result), stream.getvalue()):
        assert text.replace("\n", "").replace("\t", "").isprintable()
    page = Sample(["<script>", "a&b"]).result()._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt; a&amp;b" in page


def test_growing_result_stops_with_advice(monkeypatch):
    monkeypatch.setattr(headroom, "CHECK_EVERY", 100)
    sample = Sample()
    result = sample.result()
    monkeypatch.setattr(headroom, "available", lambda: headroom.RESERVE)
    with pytest.raises(RunError, match=r"50 itemsets.*`output`"):
        sample.result()
    for convert in (result.to_arrow, result.to_pandas):
        with pytest.raises(RunError, match="too many"):
            convert()


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "cache"),
    [
        ("0::/job/step", "", "memory.max", "memory.current", "inactive_file"),
        (
            "5:cpu:/\n4:memory:/job/step",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_the_limit_of_an_enclosing_control_group_counts(tmp_path, membership, folder, limit, usage, cache):
    for group, most in (("job", "1000"), ("job/step", "max")):
        (path := tmp_path / folder / group).mkdir(parents=True)
        (path / limit).write_text(f"{most}\n")
        (path / usage).write_text("900\n")
        (path / "memory.stat").write_text(f"anon 600\n{cache} 300\n")
    assert list(headroom.cgroup_room(membership, tmp_path)) == [400]


def test_writing_and_printing_do_not_import_pandas(tmp_path):
    program = f"""
import sys
from dpfci import read_result
from tests.results.samples import AWKWARD, NAMES, Sample
for labels in (AWKWARD, [-1, 2]):
    for name in NAMES:
        repr(Sample(labels).result({str(tmp_path)!r} + "/" + name))
        repr(read_result({str(tmp_path)!r} + "/" + name))
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("labels", [AWKWARD, [3, -1, 2**62]])
def test_polars_and_duckdb_take_a_result(labels):
    sample = Sample(labels)
    result = sample.result(cuts=[0, 3, 3, 41])
    assert pa.table(result).to_pylist() == pl.DataFrame(result).to_dicts() == sample.rows
    assert duckdb.sql("select itemset from result").fetchall() == [(row["itemset"],) for row in sample.rows]


@pytest.mark.parametrize("min_support", [1, 3])
def test_rules_are_a_stream_also_when_there_are_none(min_support):
    rules = dpfci.mine([["a", "b"], ["a", "b"], ["c"]], min_support).rules()
    frame = pl.DataFrame(rules)
    assert frame.columns == rules.columns
    assert frame["consequent"].to_list() == ([["a"], ["b"]] if min_support == 1 else [])


@pytest.mark.parametrize("longest", [0, 1, 8, 9, 40])
def test_codes_become_their_strings(longest):
    rng = np.random.default_rng(longest)
    words = ["".join(rng.choice(list("abé"), length)) for length in range(-1, longest + 1) if length >= 0]
    codes = rng.integers(len(words), size=500, dtype=np.int32)
    spelled = take_strings(pa.array(["left out", *words])[1:], codes)
    spelled.validate(full=True)
    assert spelled.to_pylist() == [words[code] for code in codes]
