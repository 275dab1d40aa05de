"""The commands, and how they report. Nothing heavy is imported until one runs."""

from __future__ import annotations

import ast
import os
import re
import shlex
import sys
from contextlib import redirect_stderr
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn, TextIO, cast

import click

import dpfci
from dpfci.cli.flags import DEFINITION_FLAGS, READING_FLAGS, RUN_FLAGS, SUPPORT_FLAGS, flag
from dpfci.errors import InputError, RunError
from dpfci.wording import printable

if TYPE_CHECKING:
    from dpfci.results.listing import Listing

_TERMINAL_ROWS = 30


class _Respelling:
    """Standard error, on which every notice names options as flags."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(as_flags(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Command(click.Command):
    """Refuses a second value for a flag that takes one, where click would keep the last."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        given = self.make_parser(context).parse_args(list(arguments))[2]
        for option in given:
            if (
                not (option.multiple or option.is_eager or context.resilient_parsing)
                and given.count(option) > 1
            ):
                raise InputError(f"`{option.name}` is given {given.count(option)} times: give it once")
        return super().parse_args(context, arguments)


class _Program(click.Group):
    """Turns every expected failure into one line and an exit status."""

    command_class = _Command

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> None:
        context.with_resource(redirect_stderr(cast(TextIO, _Respelling(sys.stderr))))
        try:
            super().invoke(context)
            sys.stdout.flush()
        except KeyboardInterrupt:
            try:
                _say("dpfci: interrupted")
            finally:
                os._exit(130)  # A thread that is compiling cannot be stopped, and would hold up an exit.
        except InputError as error:
            _fail(2, error)
        except RunError as error:
            _fail(1, error)
        except MemoryError:
            _fail(1, "out of memory: stream the result with `output`, or raise `min_support`")
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python's last flush would fail again.
            if not isinstance(error, BrokenPipeError):  # Then the reader has had all that it wants.
                _fail(1, error)


def _fail(status: int, cause: object) -> NoReturn:
    _say("\n".join(map(printable, f"dpfci: error: {cause}".split("\n"))))
    sys.exit(status)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(dpfci.__version__, prog_name="dpfci")
def main() -> None:
    """Mine probabilistic frequent closed itemsets from uncertain transactions.

    FILE is a text file with a transaction on each line, such as "a b c : 0.9"; a table in CSV, TSV, Parquet,
    Excel, JSON or ARFF; a folder or glob of parts; or - for standard input.
    """


@main.command()
def demo() -> None:
    """Mine the paper's example and a generated database."""
    from dpfci.cli.demo import tour

    for paragraph in tour():
        click.echo(f"{paragraph}\n")


@main.command()
@click.argument("file")
@flag("-s --min-support", "N", "Count at this support, not at chosen ones. Repeatable.", multiple=True)
@DEFINITION_FLAGS
@READING_FLAGS
def info(file: str, **flags: Any) -> None:
    """Describe the data, and count the itemsets at several supports."""
    click.echo(as_flags(repr(dpfci.describe(file, **_given(flags)))))


@main.command()
@click.argument("file")
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@RUN_FLAGS
@READING_FLAGS
def mine(file: str, output: str | None, **flags: Any) -> None:
    """Find the itemsets.

    Without --output, a terminal gets a table of the leading ones, and a pipe gets them all.
    """
    target = _target(output)
    _report(dpfci.mine(file, output=target, **_given(flags)), target, flags["top_k"] or _TERMINAL_ROWS)


@main.command()
@click.argument("file")
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@flag("--plot", "FIGURE", "Draw the distribution of the support in this .png, .svg or .pdf file.")
@READING_FLAGS
def explain(file: str, items: tuple[str, ...], plot: str | None, **flags: Any) -> None:
    """Give one itemset's probabilities, and why it is in or out.

    A terminal gets the ten likeliest of the transactions that may hold it, and a pipe gets them all.
    """
    why = dpfci.explain(file, items, **_given(flags))
    if plot is not None:
        why.plot(plot)
    click.echo(as_flags(why.to_text() if sys.stdout.isatty() else why.to_text(transactions=None)))


@main.command()
@click.argument("file")
@flag("-c --min-confidence", "C", "The least confidence of a rule. [0.8]", default="0.8")
@flag("--data", "DATA", "Mine nothing: FILE is a result that mine wrote from this data.")
@SUPPORT_FLAGS
@DEFINITION_FLAGS
@RUN_FLAGS
@READING_FLAGS
def rules(file: str, min_confidence: str, data: str | None, output: str | None, **flags: Any) -> None:
    """Find the itemsets, and form association rules from them."""
    from dpfci.api.mining import check_destination
    from dpfci.api.request import READING, check_exclusive, probability

    confidence, target, given = probability("min_confidence", min_confidence), _target(output), _given(flags)
    check_destination([file, data], target, flags["checkpoint"])
    if data is None:
        result = dpfci.mine(file, **given)
        _say(result.summary())
        formed = result.rules(confidence)
    else:
        check_exclusive(data=data, **{name: given[name] for name in given if name not in READING})
        formed = dpfci.read_result(file).rules(confidence, dpfci.read(data, **given))
    if target is not None:
        formed.write(target)
    _report(formed, target, _TERMINAL_ROWS)


@main.command()
@click.argument("result")
@flag("-o --output", "FIGURE", "A .png, .svg or .pdf file.", required=True)
@flag("--top", "N", "How many itemsets to draw. [20]", type=int)
def plot(result: str, output: str, **flags: Any) -> None:
    """Draw the leading itemsets of a RESULT that mine wrote."""
    dpfci.read_result(result).plot(output, **_given(flags))
    _say(f"drawn in {output}")


@main.command()
@click.argument("name")
@flag("--distribution", "SHAPE", "gaussian or uniform. [gaussian]")
@flag("--mean", "M", "The probabilities' mean. [0.8; uniform: 0.5]", type=float)
@flag("--variance", "V", "The probabilities' variance. [0.1; uniform: 1/12]", type=float)
@flag("--on", "WHAT", "Give a probability to rows or to items. [rows]")
@flag("--seed", "N", "The same seed gives the same data. [0]", type=int)
@flag("-o --output", "FILE", "A text file, also .gz. [standard output]")
def generate(name: str, output: str | None, **flags: Any) -> None:
    """Write synthetic data in the IBM Quest model.

    The NAME T20I10D30KP40 means rows of mean length 20, patterns of mean length 10, 30,000 rows and 40 items.
    """
    from dpfci.api.foreground import foreground

    with foreground():
        dpfci.generate(name, output=_target("-" if output is None else output), **_given(flags))
    if output not in (None, "-"):
        _say(f"{name} written to {output}")


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were typed; the API has the defaults."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


def _target(output: str | None) -> str | BinaryIO | None:
    """Where the rows are written: a path, standard output, or nowhere if a terminal gets a table."""
    return sys.stdout.buffer if output == "-" or (output is None and not sys.stdout.isatty()) else output


def _report(table: Listing, target: str | BinaryIO | None, rows: int) -> None:
    """Show the leading rows, unless they were written, and then the summary."""
    where = f"; written to {target}" if isinstance(target, str) else ""
    if target is None and len(table):
        click.echo(table.to_text(rows))
        where = "; for all of them, give `output` or use a pipe" * (len(table) > rows)
    sys.stdout.flush()
    _say(table.summary() + where)


def as_flags(message: str) -> str:
    """Respell the options in a message: `min_support` as --min-support, `kind="closed"` as --kind closed."""
    names = {
        option.name
        for command in main.commands.values()
        for option in command.params
        if isinstance(option, click.Option)
    }

    def respell(match: re.Match[str]) -> str:
        name, value = match.groups("")
        if name not in names:
            return match[0]
        try:
            call: Any = ast.parse(f"options({match[0][1:-1]})", mode="eval").body
            options = [(keyword.arg, ast.literal_eval(keyword.value)) for keyword in call.keywords]
        except (SyntaxError, ValueError, AttributeError):
            options = []
        typed = [word for option in options for word in _typed(*option)]
        return " ".join(typed) or f"--{name.replace('_', '-')} {value.replace(chr(34), '')}".rstrip()

    return re.sub(r"`(\w+)(?:=([^`]*))?`", respell, message)


def _typed(name: str, value: Any) -> list[str]:
    """An option as it is typed in a shell."""
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, list):
        return [word for each in value for word in _typed(name, each)]
    if isinstance(value, bool):
        return [flag, str(value).lower()] if name == "quantity" else [flag if value else f"--no-{flag[2:]}"]
    word = str(value)
    if word.isprintable():
        return [flag, shlex.quote(word)]
    return [
        flag,
        "$'" + "".join(char if char.isalnum() and char.isascii() else _escaped(char) for char in word) + "'",
    ]


def _escaped(char: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in char.encode(errors="surrogateescape"))
