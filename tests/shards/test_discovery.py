"""Discoveries and the best rules have the same bits in memory, in shards and on a cluster."""

import pytest

import dpfci
from dpfci.database import base
from tests.findings.samples import SORTS, drawn


def findings(database, **where):
    found = dpfci.discover(database, alpha=0.9, **where)
    rules = dpfci.mine_rules(database, top_k=8, min_confidence=0.3, alpha=0.9, **where)
    assert len(found) and len(rules)
    return [own.to_arrow() for own in (found, rules, found.evaluate(database, **where))], found.summary()


@pytest.mark.parametrize("sort", SORTS)
def test_in_shards(sort, tiny, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 700)
    database, _ = drawn(sort, 0, rows=600)
    assert findings(database, sharded=True) == findings(database, workers=1)


def test_on_a_cluster(client, tiny):
    database, _ = drawn("items", 0, rows=600)
    assert findings(database, client=client, sharded=True) == findings(database, workers=1)
