"""Lists of strings and one-hot frames, which are read in bulk."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dpfci import Database
from dpfci.errors import InputError
from dpfci.readers.decode import entries, words
from tests.readers.helpers import certain, contents


@pytest.mark.parametrize("seed", range(12))
def test_any_strings_in_any_blocks(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(words, "_WORDS_AT_ONCE", rng.choice([1, 7, 1000]))
    letters = "ab ,\n\N{SNOWMAN}" + "\0" * (seed % 4 == 0)
    labels = ["".join(rng.choices(letters, k=rng.randrange(rng.choice([4, 20])))) for _ in range(3000)]
    rows = [rng.choice([list, tuple, set])(rng.choices(labels, k=rng.choice([0, 1, 30]))) for _ in range(500)]
    assert contents(Database.from_rows(rows)) == certain(*rows)


@pytest.mark.parametrize("stray", [1, None, "\ud800"])
def test_a_stray_in_a_late_block_is_named(stray, monkeypatch):
    monkeypatch.setattr(words, "_WORDS_AT_ONCE", 4)
    with pytest.raises(InputError, match=r"rows\[20\]"):
        Database.from_rows([["a", "b"]] * 20 + [["a", stray]])


def test_lists_of_strings_need_no_pandas():
    code = "import dpfci, sys; dpfci.Database.from_rows([['a']], [0.5]); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


FRAMES = {
    "by column": lambda frame: frame,
    "by row": lambda frame: pd.DataFrame(frame.to_numpy().copy("C"), columns=frame.columns, copy=False),
    "bytes": lambda frame: frame.astype("uint8"),
    "integers": lambda frame: frame.astype(int),
    "floats": lambda frame: frame.astype(float),
    "nullable": lambda frame: frame.astype("boolean"),
    "mixed": lambda frame: frame.astype({frame.columns[0]: int}),
    "sparse": lambda frame: frame.astype(pd.SparseDtype(bool, False)),
    "stored zeros": lambda frame: frame.astype(float).astype(pd.SparseDtype(float, np.nan)),
    "beside ids": lambda frame: frame.assign(tid=range(len(frame))),
}


@pytest.mark.parametrize("width", [2, 8, 63, 64, 130])
@pytest.mark.parametrize("form", FRAMES)
def test_one_hot_frames(form, width, monkeypatch):
    monkeypatch.setattr(entries, "_CELLS_AT_ONCE", 1)
    monkeypatch.setattr(entries, "_FEWEST_ROWS", 37)
    flags = np.random.default_rng(width).random((100, width)) < 0.3
    names = np.array([f"{number}x" for number in range(width)], object)
    frame, rows = FRAMES[form](pd.DataFrame(flags, columns=names)), [set(names[row]) for row in flags]
    for ignored in ([], ["1x"]):
        database = Database.from_frame(frame, ignore=ignored)
        assert contents(database) == certain(*(row.difference(ignored) for row in rows))
    for matrix in (flags, np.asfortranarray(flags)):
        assert contents(Database.from_frame(matrix[::-2], labels=names)) == certain(*rows[::-2])


@pytest.mark.parametrize("stray", [2, -1])
def test_a_late_integer_that_is_no_flag_is_seen(stray):
    frame = pd.DataFrame(np.eye(100, 3, dtype=int), columns=list("abc"))
    frame.loc[99, "b"] = stray
    with pytest.raises(InputError, match=r"row 99.*'b'"):
        Database.from_frame(frame, layout="matrix")
