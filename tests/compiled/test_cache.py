"""The cache of compiled kernels gives the right code or none."""

import os
import platform
import random
import subprocess
import sys

import pytest

from dpfci.compiled import cache
from dpfci.compiled.jit import kernel


def triple(number):
    return 3 * number


def double(number):
    return 2 * number


def compiles(function=triple):
    """Call a kernel as a new process would, and tell whether it had to be compiled."""
    fresh = kernel(function)
    assert fresh(14) == function(14)
    return bool(fresh.stats.cache_misses)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("DPFCI_CACHE_DIR", str(tmp_path))
    assert compiles() and not compiles()
    (saved,) = tmp_path.glob("*/*/*")
    return saved


def test_damage_is_compiled_over(file):
    whole, chance = file.read_bytes(), random.Random(1)
    flips = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in chance.sample(range(len(whole)), 8)
    ]
    for damaged in [b"", whole[:20], whole[: len(whole) // 2], whole + b"x", *flips]:
        file.write_bytes(damaged)
        assert compiles() and not compiles()


def test_another_kernels_file_is_not_taken_for_this_ones(file):
    compiles(double)
    (other,) = set(file.parent.iterdir()) - {file}
    other.replace(file)
    assert compiles()


@pytest.mark.parametrize("bit", [0o020, 0o002])
@pytest.mark.parametrize("level", [0, 1, 2])
def test_what_other_users_can_write_is_not_loaded(file, level, bit, capsys):
    open_to_others = [file, *file.parents][level]
    open_to_others.chmod(open_to_others.stat().st_mode | bit)
    assert compiles()
    # A file is replaced by a safe one. A folder is left as it is, and named.
    assert (
        compiles() == (f"other users can write to {open_to_others}" in capsys.readouterr().err) == (level > 0)
    )


def test_another_users_files_are_not_loaded(file, monkeypatch):
    monkeypatch.setattr(cache, "_folder_of", lambda user: file.parents[1])
    monkeypatch.setattr(cache, "_user", lambda: os.geteuid() + 1)
    monkeypatch.setattr(cache, "_ROOT_USER", os.geteuid() + 2)
    assert compiles()


def test_a_loose_umask_and_a_shared_top_folder_do_no_harm(tmp_path, monkeypatch):
    monkeypatch.setenv("DPFCI_CACHE_DIR", str(tmp_path))
    tmp_path.chmod(0o777)
    before = os.umask(0)
    try:
        assert compiles() and not compiles()
    finally:
        os.umask(before)


def test_with_no_usable_folder_a_kernel_still_runs(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DPFCI_CACHE_DIR", str(tmp_path / "file"))
    assert compiles() and compiles()


def test_hosts_share_the_files_and_processors_do_not(file, monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "another-host")
    assert not compiles()
    program = "from tests.compiled.test_cache import compiles; print(compiles())"
    answers = [
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | processor, text=True
        ).strip()
        for processor in ({}, {"NUMBA_CPU_NAME": "generic"})
    ]
    assert answers == ["False", "True"]
