"""The command line, in processes of its own."""

import inspect
import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

import dpfci
from dpfci.api.request import READING
from dpfci.cli import program as cli
from tests.examples import TABLE_II, as_text, column

PROGRAM = [sys.executable, "-m", "dpfci"]
ENDLESS = ["mine", "block.txt", "--min-support", "1", "--kind", "frequent"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.txt").write_text(as_text(*TABLE_II))
    (tmp_path / "block.txt").write_text(" ".join(f"i{item}" for item in range(50)) + "\n")
    return tmp_path


def run(*arguments, status=0, program=PROGRAM, **settings):
    settings.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run([*program, *arguments], stderr=subprocess.PIPE, text=True, timeout=300, **settings)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def test_a_pipe_gets_complete_text_that_reads_back(folder):
    done = run("mine", "-", "--min-support", "50%", input=as_text(*TABLE_II))
    (folder / "out.txt").write_text(done.stdout)
    assert column(dpfci.read_result("out.txt"), "probability") == pytest.approx({"abc": 0.8754, "abcd": 0.81})
    assert done.stderr.splitlines()[-1].startswith("2 itemsets")


def test_a_terminal_gets_a_table():
    screen, terminal = pty.openpty()
    run("mine", "table.txt", "--min-support", "2", stdout=terminal)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "0.875400" in shown and "\t" not in shown


def test_an_empty_result_is_no_error():
    assert "against --min-support 4" in run("mine", "table.txt", "--min-support", "4").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("mine table.txt", "give --min-support"),
        ("mine table.txt -s 2 --method poisson", "choose --kind support-closed"),
        ("mine table.txt --min-suport 2", "--min-support"),
        ("mine missing.txt -s 2", "missing.txt: no such file"),
        ("mine bad.txt -s 2", "bad.txt line 2"),
        ("mine table.txt -s 2 -o table.txt", "would replace the input"),
        ("mine bad.txt -s 2 -o nowhere/out.csv", "cannot write nowhere/out.csv"),
        ("rules table.txt -s 2 -o table.txt", "would replace the input"),
        ("rules bad.txt -s 2 --min-confidence 80", "--min-confidence must"),
        ("rules table.txt --data bad.txt -s 2", "--data and --min-support do not go together"),
        ("explain table.txt z -s 2", "'z' is not in the data"),
        ("plot missing.parquet -o figure.png", "missing.parquet"),
        ("generate T20", "T20"),
        ("mine table.txt -s 2 --min-support 3", "--min-support is given 2 times"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(arguments, words, folder):
    (folder / "bad.txt").write_text("a b : 0.5\na : 1.3\n")
    done = run(*arguments.split(), status=2)
    assert words in done.stderr and not done.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_failed_run():
    with open("/dev/full", "w") as full:
        assert "No space left" in run("mine", "table.txt", "-s", "2", stdout=full, status=1).stderr


@pytest.fixture
def endless():
    """Starts a search of 2^50 itemsets."""
    started = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([*PROGRAM, *ENDLESS, *arguments], **pipes))
        return started[0]

    watchdog = threading.Timer(120, lambda: started[0].kill())  # A failing test must not fill the disk.
    watchdog.start()
    yield start
    watchdog.cancel()
    with started[0]:
        started[0].kill()


def test_rows_are_streamed_and_a_closed_pipe_is_quiet(endless):
    process = endless()
    assert process.stdout.readline() and process.stdout.readline()
    process.stdout.close()
    assert process.wait(60) == 0
    assert b"Error" not in process.stderr.read()


def test_an_explosion_is_told_in_flags_and_ctrl_c_leaves_no_file(endless, folder):
    process = endless("-o", "out.parquet", "--progress")
    said = b""
    while b"top" not in said and process.poll() is None:
        said += process.stderr.read1()
    assert b"exploding" in said and b"--max-length" in said
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert b"Traceback" not in process.stderr.read()
    assert sorted(os.listdir(folder)) == ["block.txt", "table.txt"]


def modules_after(*arguments):
    """Run the program with sockets forbidden, and give the top-level modules that it imported."""
    script = """if True:
        import os, sys
        sys.addaudithook(lambda event, _: event == "socket.__new__" and os._exit(99))
        from dpfci.cli import main
        main(standalone_mode=False)
        print(*sys.modules)
    """
    return set(run(*arguments, program=[sys.executable, "-c", script]).stdout.splitlines()[-1].split())


@pytest.mark.parametrize("arguments", [["--help"], ["mine", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    assert modules_after(*arguments).isdisjoint({"numba", "dask", "pyarrow", "numpy", "pandas"})


def test_a_default_run_opens_no_socket_and_imports_only_what_it_needs():
    run("mine", "table.txt", "-s", "2")  # Compiling imports more.
    modules = modules_after("mine", "table.txt", "-s", "2")
    assert "numba" in modules and modules.isdisjoint({"distributed", "pandas", "matplotlib"})
    assert modules.isdisjoint({"pyarrow.csv", "pyarrow.parquet", "fsspec", "scipy.sparse", "tqdm"})
    unused = ["findings", "generator", "engines.support"]
    unused += ["shards.routing", "clusters.remote", "clusters.monitor", "clusters.specs", "results.plots"]
    assert modules.isdisjoint(f"dpfci.{name}" for name in unused)


def test_every_option_is_a_flag_of_the_same_name():
    def parameters(function):
        return set(list(inspect.signature(function).parameters)[1:])

    def flags(command):
        return {flag.name for flag in command.params if f"--{flag.name.replace('_', '-')}" in flag.opts}

    assert flags(cli.main.commands["mine"]) == parameters(dpfci.mine) - {"client", "reading"} | set(READING)
    assert flags(cli.main.commands["generate"]) == parameters(dpfci.generate)


def test_the_demo():
    shown = run("demo").stdout
    assert "0.875400" in shown and "absorbed by Time=2:30-3:00" in shown and "30,000 transactions" in shown


def test_from_generated_data_to_rules_and_pictures(folder):
    run("generate", "T6I3D300P20", "--on", "items", "--seed", "1", "-o", "data.txt.gz")
    data = dpfci.generate("T6I3D300P20", on="items", seed=1)
    result = dpfci.mine(data, min_support=10)
    assert f"{len(result):,}" in run("info", "data.txt.gz", "-s", "10").stdout.splitlines()[-1]
    run("mine", "data.txt.gz", "-s", "10", "-o", "out.parquet", "--checkpoint", "saved")
    assert list(dpfci.read_result("out.parquet")) == list(result)
    rules = run("rules", "data.txt.gz", "-s", "10", "-c", "0.2").stdout
    assert len(rules.splitlines()) - 1 == len(result.rules(0.2)) > 0
    assert run("rules", "out.parquet", "--data", "data.txt.gz", "-c", "0.2", "-o", "-").stdout == rules
    run("plot", "out.parquet", "-o", "itemsets.png")
    assert "too rare" in run("explain", "table.txt", "d", "-s", "3", "--plot", "support.png").stdout
    for name in ("itemsets.png", "support.png"):
        assert (folder / name).read_bytes().startswith(b"\x89PNG")


def test_a_scheduler_gives_the_same_text(client):
    arguments = ["mine", "table.txt", "-s", "1", "-p", "0"]
    assert run(*arguments, "--scheduler", client.scheduler.address).stdout == run(*arguments).stdout
