"""The three ways to ask for an itemset's support values agree."""

import numpy as np
import pytest

from dpfci.database.arrays import offsets_of
from dpfci.database.lists import Lists
from dpfci.engines.kinds import KINDS
from dpfci.engines.options import Options
from dpfci.engines.values import SupportValues

MODELS = [
    *(Options(30, 0.6, kind) for kind in KINDS),
    Options(30, 0.6, "support-closed", method="poisson"),
    Options(kind="frequent", min_expected_support=30.0),
]


@pytest.mark.parametrize("options", MODELS)
def test_one_itemset_and_many_get_the_same_values(options):
    rng, sizes = np.random.default_rng(0), [0, 5, 45, 50, 55, 60, 400]
    lists, values = [rng.uniform(0.1, 1, size) for size in sizes], SupportValues(options, 400)
    many = values.of_many(Lists(offsets_of(sizes), np.zeros(sum(sizes), np.int32), np.concatenate(lists)))
    for place, chances in enumerate(lists):
        columns, frequent = values.of_one(chances)
        assert values.is_frequent(chances) == frequent
        assert columns == pytest.approx({name: column[place] for name, column in many.items()}, abs=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tie_is_frequent_unless_the_kind_must_exceed_it(kind):
    assert SupportValues(Options(1, 0.5, kind), 1).is_frequent(np.array([0.5])) != KINDS[kind].exceeds
