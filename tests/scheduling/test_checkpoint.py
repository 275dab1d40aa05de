"""Resuming from a journal that ends anywhere."""

import random
import resource
import shutil
import signal
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

import dpfci
from dpfci.errors import InputError, RunError
from dpfci.scheduling import running
from dpfci.scheduling.checkpoint import Checkpoint
from dpfci.scheduling.journal import FILE_NAME
from tests.scheduling.trees import ListSink, Tree, mined


@dataclass
class CountingTree(Tree):
    visits: int = 0

    def visit(self, node, cancel):
        self.visits += 1


def visits_to_finish(folder):
    tree = CountingTree(9)
    assert mined(tree, checkpoint=folder, workers=1) == list(tree.nodes())
    return tree.visits


def test_a_journal_cut_anywhere_resumes_and_keeps_what_was_whole(tmp_path):
    mined(Tree(9), checkpoint=tmp_path, workers=3)
    whole = (tmp_path / FILE_NAME).read_bytes()
    redone = []
    for length in sorted([0, 5, len(whole) - 1, len(whole), *random.Random(1).sample(range(len(whole)), 20)]):
        (tmp_path / FILE_NAME).write_bytes(whole[:length])
        redone.append(visits_to_finish(tmp_path))
        assert visits_to_finish(tmp_path) == 0
    assert redone == sorted(redone, reverse=True)
    assert (redone[0], redone[-1]) == (511, 0)
    assert 0 < redone[-2] < 50


@pytest.mark.parametrize("damage", [b"\0" * 64, b"\xff" * 64])
def test_damaged_bytes_are_mined_again(tmp_path, damage):
    mined(Tree(9), checkpoint=tmp_path, workers=3)
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek(file.seek(0, 2) // 2)
        file.write(damage)
    assert 0 < visits_to_finish(tmp_path) < 511


def test_a_full_disk_ends_the_run_and_loses_nothing_saved(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(RunError, match="make room"):
            mined(Tree(9), checkpoint=tmp_path, workers=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert 0 < visits_to_finish(tmp_path) < 511


def test_another_run_is_refused_and_the_folder_left_alone(tmp_path, monkeypatch):
    mined(Tree(5), checkpoint=tmp_path)
    journal = tmp_path / FILE_NAME
    before = journal.read_bytes(), journal.stat().st_mtime_ns
    with pytest.raises(InputError, match="data's hash was abc, and is now xyz"):
        mined(Tree(5), ListSink(data_hash="xyz"), checkpoint=tmp_path)
    with pytest.raises(InputError, match="`min_support` was 2, and is now 3"):
        mined(Tree(5), ListSink(options={"min_support": 3}), checkpoint=tmp_path)
    monkeypatch.setattr(running, "TREE_VERSION", 2)
    with pytest.raises(InputError, match="tree's version was 1"):
        mined(Tree(5), checkpoint=tmp_path)
    assert (journal.read_bytes(), journal.stat().st_mtime_ns) == before
    assert list(tmp_path.iterdir()) == [journal]


@pytest.mark.parametrize("content", ['{"format": 2}\n', "notes\n", "3\n"])
def test_a_file_in_another_format_is_refused(tmp_path, content):
    (tmp_path / FILE_NAME).write_text(content)
    with pytest.raises(InputError, match="format 1"):
        mined(Tree(5), checkpoint=tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == content


def test_two_runs_cannot_share_a_folder(tmp_path):
    with closing(Checkpoint(tmp_path, {})), pytest.raises(InputError, match="in use"):
        mined(Tree(5), checkpoint=tmp_path)


def stored_run(kind, **how):
    """The runs of stored/, which release 0.1.0 left half finished. Never write those again: migrate."""
    rows = [[item for item in range(9) if (row * row + 3 * item * row + item) % 11 > 2] for row in range(20)]
    if kind == "closed":
        database = dpfci.Database.from_rows(rows, [(5 + row % 5) / 10 for row in range(20)])
    else:
        database = dpfci.Database.from_items([{item: (8 + item % 3) / 10 for item in row} for row in rows])
    return dpfci.mine(database, 2, 0.3, kind=kind, **how)


@pytest.mark.parametrize("kind", ["closed", "support-closed"])
def test_a_checkpoint_of_the_first_release_resumes(kind, tmp_path, capsys):
    shutil.copy(Path(__file__).parent / "stored" / f"{kind}.journal", tmp_path / FILE_NAME)
    resumed, fresh = (stored_run(kind, checkpoint=folder).to_arrow() for folder in (tmp_path, None))
    held = int(capsys.readouterr().err.split("which holds ")[1].split()[0])
    assert len(fresh) / 4 < held < len(fresh) * 3 / 4
    assert resumed["itemset"].equals(fresh["itemset"])
    for name in {*fresh.column_names} - {"itemset", "method"}:
        assert resumed[name].to_pylist() == pytest.approx(fresh[name].to_pylist(), abs=1e-6)
