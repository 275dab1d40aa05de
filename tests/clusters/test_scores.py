"""Dense scores on a cluster: a worker sums its own parts, or holds all rows and takes its own subtrees."""

import pytest

import dpfci
from dpfci.api import sources
from dpfci.engines.dispatch import plan_of
from dpfci.engines.options import Options
from tests.engines.test_summed import rows_of, scores


@pytest.mark.parametrize("sharded", [False, True])
def test_the_bits_are_those_of_one_thread(two_processes, sharded, monkeypatch):
    monkeypatch.setattr(sources, "PART_ENTRIES", 200_000)
    database = dpfci.Database.from_frame(scores(9000, 120, shift=0.3))
    assert plan_of(database, Options(2600, 0.8, "support-closed")).summed
    wanted = rows_of(database, 2600, workers=1)
    assert len(wanted) > 150
    assert rows_of(database, 2600, client=two_processes, sharded=sharded) == wanted
