"""Resuming from a journal that ends anywhere."""

import random
import resource
import signal
from contextlib import closing
from dataclasses import dataclass

import pytest

from dpfci.engines.options import Options
from dpfci.errors import InputError, RunError
from dpfci.scheduling.journal import FILE_NAME, Journal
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
        with pytest.raises(RunError, match="free some space"):
            mined(Tree(9), checkpoint=tmp_path, workers=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert 0 < visits_to_finish(tmp_path) < 511


def test_another_run_is_refused_and_the_folder_left_alone(tmp_path):
    mined(Tree(5), checkpoint=tmp_path)
    journal = tmp_path / FILE_NAME
    before = journal.read_bytes(), journal.stat().st_mtime_ns
    with pytest.raises(InputError, match="data's hash was abc, and is now xyz"):
        mined(Tree(5), ListSink(data_hash="xyz"), checkpoint=tmp_path)
    with pytest.raises(InputError, match="`min_support` was 2, and is now 3"):
        mined(Tree(5), ListSink(options={"min_support": 3}), checkpoint=tmp_path)
    assert (journal.read_bytes(), journal.stat().st_mtime_ns) == before
    assert list(tmp_path.iterdir()) == [journal]


@pytest.mark.parametrize("content", ['{"format": 3}\n', '{"format": 2}\n', "notes\n", "3\n"])
def test_a_file_in_another_format_is_refused(tmp_path, content):
    (tmp_path / FILE_NAME).write_text(content)
    with pytest.raises(InputError, match="format newer than 2"):
        mined(Tree(5), checkpoint=tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == content


def test_two_runs_cannot_share_a_folder(tmp_path):
    with closing(Journal(tmp_path)), pytest.raises(InputError, match="in use"):
        mined(Tree(5), checkpoint=tmp_path)


def test_an_option_that_a_later_release_adds_does_not_refuse_the_checkpoint(tmp_path, monkeypatch):
    mined(Tree(9), checkpoint=tmp_path)
    monkeypatch.setattr(Options, "novelty", 5, raising=False)
    tree = CountingTree(9)
    assert mined(tree, ListSink(options={"min_support": 2, "novelty": 5}), checkpoint=tmp_path) == list(
        tree.nodes()
    )
    assert tree.visits == 0
    with pytest.raises(InputError, match="`novelty` was 5, and is now 6"):
        mined(tree, ListSink(options={"min_support": 2, "novelty": 6}), checkpoint=tmp_path)


def test_a_header_that_damage_makes_another_runs_is_refused(tmp_path):
    mined(Tree(5), checkpoint=tmp_path)
    journal = tmp_path / FILE_NAME
    journal.write_bytes(journal.read_bytes().replace(b'"min_support": 2', b'"min_support": 3'))
    with pytest.raises(InputError, match="damaged"):
        mined(Tree(5), ListSink(options={"min_support": 3}), checkpoint=tmp_path)
