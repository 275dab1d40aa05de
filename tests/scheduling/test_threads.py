"""Local threads: order, stopping, and what the user is told."""

import os
import signal
import threading
import time

import pytest

from dpfci.clusters.execution import Execution
from dpfci.errors import InputError
from dpfci.scheduling import progress
from dpfci.scheduling.pieces import Piece
from dpfci.scheduling.running import stream
from dpfci.scheduling.survey import survey
from dpfci.scheduling.task import Job
from tests.scheduling.trees import FaultyTree, ListSink, Tree, mined, rows


class Enough(Exception):
    pass


@pytest.mark.parametrize("workers", [None, 1, 2, 7])
@pytest.mark.parametrize("tree", [Tree(0), Tree(1), Tree(10), Tree(10, "lopsided"), Tree(300, "random")])
def test_rows_come_once_and_in_order(tree, workers):
    assert mined(tree, workers=workers) == list(tree.nodes())


def test_a_stream_gives_the_first_rows_of_an_endless_search_and_stops():
    first = []
    with stream(Tree(60), Execution(workers=3).executor_factory) as founds:
        for _, found in founds:
            if len(first := first + rows(found)) >= 200:
                break
    assert first == [node for node, _ in zip(Tree(60).nodes(), first, strict=False)]
    for thread in threading.enumerate():
        if thread.name.startswith("dpfci"):
            thread.join(10)
            assert not thread.is_alive()


def test_a_failing_task_raises_its_own_error(tmp_path):
    with pytest.raises(ZeroDivisionError, match="made-up"):
        mined(FaultyTree(8, log=tmp_path / "log"), workers=2)


def test_ctrl_c_ends_a_node_that_would_never_end(tmp_path):
    tree = FaultyTree(8, log=tmp_path / "log", fault="hang")

    def interrupt():
        while not tree.faults():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        mined(tree, workers=2)
    assert (tmp_path / "log.cancelled").exists()


@pytest.mark.parametrize(
    "bad",
    [{"workers": 0}, {"workers": 1.5}, {"workers": True}, {"client": "tcp://x"}, {"checkpoint": "s3://a/b"}],
)
def test_senseless_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Execution(**bad)


@pytest.mark.parametrize("tree", [Tree(24), Tree(24, "lopsided")])
def test_a_survey_finds_the_order_of_magnitude(tree):
    truth = 2**24 if tree.shape == "lattice" else 2**23
    size = survey(Job(tree), [Piece((0,), (24,), (24,))], seconds=0.5)
    assert truth / 10 < size.itemsets < truth * 10


def test_a_survey_of_a_small_tree_is_exact():
    assert survey(Job(Tree(4)), [Piece((0,), (4,), (4,))], seconds=0.5) == (15_000_000, 15)


def test_an_exploding_search_says_so_once_and_what_to_change(capsys):
    said = []

    def stop_when_told(sink):
        said.append(capsys.readouterr().err)
        if "exploding" in said[-1]:
            raise Enough

    with pytest.raises(Enough):
        mined(Tree(60, node_seconds=1e-4), ListSink(stop_when_told), workers=2)
    assert "min_support" in said[-1]


def test_an_ordinary_run_is_quiet_and_its_bar_shows_itemsets_and_a_share(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_SURVEY", 0.2)
    tree = Tree(11, node_seconds=1e-3)
    mined(tree, workers=2)
    assert capsys.readouterr().err == ""
    mined(tree, workers=2, progress=True)
    shown = capsys.readouterr().err
    assert " itemsets, about " in shown
    assert "exploding" not in shown
