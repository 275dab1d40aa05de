"""Large data's hash is the same however it is cut, and what is stored under its streamed hash still opens."""

import dataclasses
import random

import numpy as np
import pytest

import dpfci
from dpfci.database import base
from tests.engines.model_cases import draw_model, model_database


@pytest.mark.parametrize("seed", range(12))
def test_parts_give_the_same_hash_and_any_change_gives_another(seed, tiny, monkeypatch):
    monkeypatch.setattr(base, "MANY_ENTRIES", 0)
    rng = random.Random(seed)
    records, rivals = draw_model(rng, 300, items=6)
    database = model_database(records, rivals)
    assert dpfci.mine(database, 100, sharded=True).provenance.data_hash == database.fingerprint
    weights = database.row_probabilities.copy()
    weights[weights.argmax()] = np.nextafter(weights.max(), 0)
    others = [
        dataclasses.replace(database, row_probabilities=weights),
        model_database(records[::-1], rivals),
        model_database(records[1:], rivals),
    ]
    assert len({own.fingerprint for own in [database, *others]}) == 4


@pytest.mark.parametrize("sharded", [False, True])
def test_a_result_and_a_checkpoint_with_the_streamed_hash_fit_their_data(
    sharded, tiny, tmp_path, monkeypatch
):
    path, options = tmp_path / "rows.txt", {"checkpoint": tmp_path / "saved", "sharded": sharded}
    dpfci.generate("T4I3D600P50", seed=3, output=path)
    stored = dpfci.mine(path, 5, output=tmp_path / "result.parquet", **options)
    monkeypatch.setattr(base, "MANY_ENTRIES", 0)
    resumed = dpfci.mine(path, 5, **options)
    assert list(resumed) == list(stored) and resumed.provenance.data_hash != stored.provenance.data_hash
    assert list(dpfci.read_result(tmp_path / "result.parquet").rules(0.3, data=path)) == list(
        resumed.rules(0.3)
    )
    path.write_text(path.read_text() + "1 2 : 0.5\n")
    with pytest.raises(dpfci.InputError, match="the data's hash was"):
        dpfci.mine(path, 5, **options)
