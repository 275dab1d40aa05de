"""Each search names its kernel for each kind, so a new kind cannot run as another one."""

from dataclasses import replace

import pytest

import dpfci
from dpfci.engines.dispatch import plan_of
from dpfci.engines.kinds import KINDS
from dpfci.engines.options import Options
from dpfci.engines.rows import visit as rows
from dpfci.engines.support import visit as support


@pytest.mark.parametrize("search", [rows, support])
def test_every_kind_has_a_kernel(search):
    assert set(search.KERNELS) == set(KINDS.values())


@pytest.mark.parametrize("like", KINDS)
@pytest.mark.parametrize(("search", "decider"), [("row", ""), ("support", "first")])
def test_a_kind_without_a_kernel_fails_when_it_is_planned(search, decider, like, monkeypatch):
    monkeypatch.setitem(KINDS, "new", replace(KINDS[like], name="new"))
    database = dpfci.Database.from_rows([["a"], ["a", "b"]], [0.5, 0.9])
    with pytest.raises(NotImplementedError, match=f"the {search} search has no kernel for kind 'new'"):
        plan_of(database, Options(kind="new"), decider=decider)
