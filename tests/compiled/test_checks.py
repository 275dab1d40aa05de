"""The checked mode, in processes of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_checked(program, folder):
    environment = os.environ | {"DPFCI_CHECKED": "1"}
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("attempt", ["compiled", "from the cache"])
def test_one_step_outside_is_caught_and_the_lines_run_are_noted(attempt):
    done = run_checked(
        "import json; from tests.compiled import strays; print(json.dumps(strays.report()))", ROOT
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["caught"] == {name: [True, False, False, True] for name in report["caught"]}
    assert len(report["caught"]) == 12
    source = (Path(__file__).parent / "strays.py").read_text().splitlines()
    ran = [source[line - 1].strip() for line in report["lines"]]
    assert "block[at] = 1" in ran and "return words[at]" in ran
    assert not any("Never run" in line for line in ran)


def test_an_off_by_one_planted_in_a_search_is_caught_at_its_line(tmp_path):
    shutil.copytree(ROOT / "dpfci", tmp_path / "dpfci")
    file = tmp_path / "dpfci" / "engines" / "rows" / "sparse_nodes.py"
    right, wrong = "for row in range(size):", "for row in range(size + 1):"
    source = file.read_text()
    file.write_text(source.replace(right, wrong, 1))
    next_line = source[: source.index(right)].count("\n") + 2
    done = run_checked("import dpfci; dpfci.mine([['a', 'b'], ['a']], 1, kind='frequent')", tmp_path)
    assert f"OutOfBounds: access out of bounds in sparse_nodes.py line {next_line}" in done.stderr
