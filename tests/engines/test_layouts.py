"""The row search gives the same rows, to the bit and in the same order, however its nodes are laid out."""

import ast
import random
from functools import partial

import pytest

import dpfci
from dpfci.compiled import words
from dpfci.compiled.jit import kernel
from dpfci.engines import dispatch
from dpfci.engines.kinds import KINDS
from tests.engines.layouts import ROW_LAYOUTS, lay_out
from tests.engines.model_cases import PALETTES
from tests.shards.test_same_bits import baskets, narrowing
from tests.test_layout import MODULES

SKEWED = [[0.002] * 8 + [0.007, 0.05, 1.0], [0.06, 0.061, 0.062]]
"""A gap's length says little of such rows."""


@pytest.mark.parametrize("kind", KINDS)
def test_layouts_agree(kind, monkeypatch):
    itemsets = 0
    for seed in range(40):
        rng = random.Random(seed)
        rows, palette = (
            baskets(rng, rng.choice([60, 400, 3000]), rng.choice([8, 40, 200])),
            rng.choice([*PALETTES, *SKEWED, [1.0]]),
        )
        database = dpfci.Database.from_rows(rows, rng.choices(palette, k=len(rows)))
        given = (
            database,
            max(int(database.census.mass * rng.choice([0.004, 0.03, 0.1])), 2),
            rng.choice([0.05, 0.5, 0.9]),
        )
        options, tables = {"max_length": 4, "kind": kind} | narrowing(rng, database), []
        for layout in ROW_LAYOUTS:
            lay_out(monkeypatch, layout)
            tables.append(dpfci.mine(*given, **options).to_arrow())
        assert all(table == tables[0] for table in tables)
        if kind != "closed":  # The other search shares nothing with this one but the tails.
            with monkeypatch.context() as patch:
                patch.setattr("dpfci.api.mining.decider_in", lambda *_: "first")
                other = dpfci.mine(*given, **options).to_arrow()
            assert sorted(other["itemset"].to_pylist()) == sorted(tables[0]["itemset"].to_pylist())
        itemsets += len(tables[0])
    assert itemsets > 400


@pytest.mark.parametrize("kind", KINDS)
def test_merging_first_and_floors_change_no_bit(kind, monkeypatch):
    itemsets = 0
    for seed in range(24):
        rng = random.Random(seed)
        rows, palette = baskets(rng, 6000, rng.choice([8, 30])), rng.choice([*PALETTES, *SKEWED])
        database = dpfci.Database.from_rows(rows, rng.choices(palette, k=len(rows)))
        mine = partial(
            dpfci.mine, database, rng.choice([3, 100, 300]), 0.5, kind=kind, **narrowing(rng, database)
        )
        whole = mine().to_arrow()
        with monkeypatch.context() as patch:
            patch.setattr(dispatch, "_WORTH_MERGING", 0)
            assert mine().to_arrow() == whole
        everything = whole.to_pylist()
        assert all(row in everything for row in mine(top_k=12).to_arrow().to_pylist())
        itemsets += len(whole)
    assert itemsets > 100


def test_one_file_reads_a_nodes_layout():
    readers = {
        name
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if name.startswith("dpfci.engines") and isinstance(node, ast.Attribute)
        if node.attr == "layout" and isinstance(node.ctx, ast.Load)
    }
    assert readers == {"dpfci.engines.rows.layouts"}


@pytest.mark.parametrize("has_instruction", [True, False])
def test_chosen_bits(has_instruction, monkeypatch):
    if not has_instruction:
        monkeypatch.setattr(words, "has_feature", lambda *_: False)
    chosen, rng = kernel(lambda word, mask: words.chosen_bits(word, mask)), random.Random(1)
    monkeypatch.setattr(chosen._cache, "load_overload", lambda *_: None)
    for mask in [0, -1, -(1 << 63), *(rng.getrandbits(64) - (1 << 63) for _ in range(200))]:
        word = rng.getrandbits(64) - (1 << 63)
        bits = [word >> place & 1 for place in range(64) if mask >> place & 1]
        assert chosen(word, mask) % (1 << 64) == sum(bit << place for place, bit in enumerate(bits))
