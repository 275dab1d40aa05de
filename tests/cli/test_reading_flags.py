"""The reading options as flags, and advice as it is typed in a shell."""

import re
import subprocess

import click
import pytest
from click.testing import CliRunner

import dpfci
from dpfci.cli.program import as_flags, main
from dpfci.wording import spelled
from tests.readers.test_exports import ASKED
from tests.readers.test_kinds import INPUTS, SAMPLES


def mine(path, *flags):
    return CliRunner().invoke(
        main, ["mine", str(path), "-s", "1", "--kind", "frequent", "--max-length", "1", *flags]
    )


def in_a_shell(flags):
    done = subprocess.run(["bash", "-c", f"printf '%s\\0' {flags}"], capture_output=True, check=True)
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.asks])
def test_the_advised_flags_read_the_file(name):
    asked = mine(INPUTS / name)
    advised = re.findall(r"[Pp]ass (--.*?) if ", asked.stderr)
    assert asked.exit_code == 2 and advised
    for flags in advised:
        header, *rows = (
            line.split("\t") for line in mine(INPUTS / name, *in_a_shell(flags)).stdout.splitlines()
        )
        supports = {row[0].strip("'"): float(row[header.index("expected_support")]) for row in rows}
        assert supports == SAMPLES[name].supports


@pytest.mark.parametrize("name", ["a b", "Item(s)", 'it\'s "x"', "a\x1b[2Jb", "a`b", "a\\b", "é\n", "$HOME"])
def test_any_name_survives_the_shell(name):
    flags = as_flags(spelled({"ignore": [name, "x"], "header": False}))
    assert flags.isprintable()
    assert in_a_shell(flags) == ["--ignore", name, "--ignore", "x", "--no-header"]


def test_quantity_is_a_switch_or_a_column():
    assert mine(INPUTS / "quantity-matrix.csv", "--quantity").stdout.count("\n") == 4
    for flags, figs in ((["--quantity", "quantity"], "figs\t1"), (["--quantity", "false"], "figs\t2")):
        rows = [line.split("\t") for line in mine(INPUTS / "quantities.csv", *flags).stdout.splitlines()]
        assert figs in [f"{row[0]}\t{row[rows[0].index('count')]}" for row in rows]


def test_no_flag_keeps_only_the_last_of_its_values():
    for name, command in main.commands.items():
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple:
                once = option.opts[:1] + ["1"] * (not option.is_flag)
                done = CliRunner().invoke(main, [name, *once, *once])
                assert done.exit_code == 2 and "is given 2 times" in done.stderr, (name, option.name)


def test_a_file_cannot_steer_the_terminal(tmp_path):
    path = tmp_path / "a\x1b.csv"
    path.write_text("id,item,\x1b[2J\x07\n1,a,0.5\n1,b,0.25\n")
    for flags in ([], ["-o", str(path)]):
        said = mine(path, *flags).stderr
        assert "error" in said and said.replace("\n", "").isprintable()


def test_the_models_flags(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('who,prob,"a,b",c,speed,mass,sd\n1,0.5,0.5,0.25,10,2.5,1\n1,0.5,0.25,0.25,40,7.5,2\n')
    options = {
        "alternatives": "who",
        "exclusive": [["a,b", "c"]],
        "bins": {"speed": [0, 30], "mass": 2},
        "errors": {"speed": 2.5, "mass": "sd"},
    }
    flags = in_a_shell(as_flags(spelled({"alternatives": "who", "exclusive": options["exclusive"]})))
    flags += ["--bins", "speed=0,30", "--bins", "mass=2", "--errors", "speed=2.5", "--errors", "mass=sd"]
    done = mine(path, "-p", "0.1", *flags, "-o", str(tmp_path / "out.parquet"))
    assert "rivals {'a,b', 'c'}" in done.stderr
    wanted = dpfci.mine(path, 1, 0.1, kind="frequent", max_length=1, **options)
    assert list(dpfci.read_result(tmp_path / "out.parquet")) == list(wanted) != []
    apart = mine(
        path, "--alternatives", "false", "--exclusive", "false", "--bins", "false", "--layout", "attributes"
    )
    assert "bins" not in apart.stderr and "2 transactions" in apart.stderr and "rivals" not in apart.stderr
    assert "sum to" in mine(path, "--alternatives", "who", "--exclusive").stderr
    assert "COLUMN=VALUE" in mine(path, "--bins", "mass=2", "--bins", "mass=3").stderr


EXPORTS = INPUTS.parent / "exports"


@pytest.mark.parametrize("name", ASKED)
def test_the_first_advice_for_an_export_works_as_flags(name):
    flags = re.findall(r"Pass (--.*?) if ", mine(EXPORTS / name).stderr)[0]
    by_flags, expected = (
        mine(EXPORTS / name, *in_a_shell(flags)),
        dpfci.read(EXPORTS / name, **ASKED[name][0]),
    )
    found = dpfci.mine(expected, 1, kind="frequent", max_length=1)
    assert by_flags.exit_code == 0 and len(by_flags.stdout.splitlines()) == len(found) + 1
    assert f"in {len(expected)} transactions" in by_flags.stderr


def test_windows_context_and_total_as_flags(tmp_path):
    (tmp_path / "a.csv").write_text("site,time,label\nfen,10:01,owl\nfen,10:04,jay\nfen,10:16,owl\n")
    done = mine(tmp_path / "a.csv", "--window", "time=5min", "--context", "site", "--total", "6")
    counts = {line.split("\t")[0]: int(line.split("\t")[1]) for line in done.stdout.splitlines()[1:]}
    assert counts == {"owl": 2, "jay": 1, "site=fen": 4} and "in 6 transactions" in done.stderr
