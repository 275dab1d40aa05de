import gc
import operator

import numpy as np
import pytest

from dpfci import InputError, RunError
from dpfci.storage import part_store
from dpfci.storage.part_store import LocalPartStore, fold


@pytest.fixture
def disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    opened = LocalPartStore(2, 1 << 30)
    yield opened
    opened.cancel_pending()


def test_values_come_back_in_order_from_files_with_no_name(disk, tmp_path):
    halves = [disk.submit_many(2, np.split, np.arange(n, n + 20_000), 2) for n in range(9)]
    joined = fold(disk, lambda *values: np.concatenate(values), [second for _, second in halves])
    (values,) = disk.fetch([joined])
    assert values.tolist() == [value for n in range(9) for value in range(n + 10_000, n + 20_000)]
    assert disk.submit_local(operator.getitem, joined, disk.share(5)).result() == 10_005
    assert not list(tmp_path.iterdir())


def test_a_file_goes_with_its_last_value(disk, monkeypatch):
    monkeypatch.setattr(part_store, "_FILE_BYTES", 0)
    first, second = (disk.submit(np.zeros, 10_000) for _ in range(2))
    files = [each.result().spill.file for each in (first, second)]
    list(disk.fetch([disk.submit(np.zeros, 10_000) for _ in range(4)]))
    del first
    gc.collect()
    assert [file.closed for file in files] == [True, False]


def test_an_error_reaches_whoever_needs_the_value(disk):
    def fail():
        raise InputError("line 7")

    with pytest.raises(InputError, match="line 7"):
        list(disk.fetch([disk.submit(len, disk.submit_many(3, fail)[1])]))


def test_a_folder_that_cannot_be_written_is_named(disk, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "file"))
    with pytest.raises(RunError, match=r"cannot be kept in .*file.*TMPDIR"):
        list(disk.fetch([disk.submit(np.zeros, 10_000)]))
