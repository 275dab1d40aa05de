"""A worker dies while it holds parts of the data: they are read again, and must be the same."""

import dask.dataframe as dd
import pandas as pd
import pytest

import dpfci
from dpfci.api import mining
from dpfci.storage import part_store
from tests.engines.test_summed import scores


def write(folder, seed):
    folder.mkdir(exist_ok=True)
    for at in range(4):
        pd.DataFrame(scores(300, 6, seed + at)).add_prefix("label ").to_parquet(folder / f"{at}.parquet")
    return folder


@pytest.mark.parametrize("source", [str, dd.read_parquet])
def test_a_lost_part_is_read_again_and_refused_if_it_has_changed(source, farm, tmp_path, monkeypatch):
    search, folder, seeds = mining._search, write(tmp_path / "rows", 0), [None, 9]
    wanted = list(dpfci.mine(folder, 200))

    def after_a_death(*arguments):
        if (seed := seeds.pop(0)) is not None:
            write(folder, seed)
        farm.kill_all()
        farm.start()
        return search(*arguments)

    monkeypatch.setattr(mining, "_search", after_a_death)
    farm.start()
    assert list(dpfci.mine(source(folder), 200, sharded=True, client=farm.client)) == wanted
    with pytest.raises((dpfci.InputError, dpfci.RunError), match="has changed during the run"):
        dpfci.mine(source(folder), 200, sharded=True, client=farm.client, output=tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()


def test_a_file_that_is_replaced_while_it_is_read_is_refused(tmp_path, monkeypatch):
    folder, submit = write(tmp_path / "rows", 0), part_store.LocalPartStore.submit

    def replacing(store, *arguments):
        monkeypatch.undo()
        write(folder, 9)
        return submit(store, *arguments)

    monkeypatch.setattr(part_store.LocalPartStore, "submit", replacing)
    with pytest.raises(dpfci.InputError, match="has changed while it was read"):
        dpfci.mine(folder, 200, sharded=True)
