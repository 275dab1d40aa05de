"""The commands belong to this program, and report through it. Nothing heavy is imported until one runs."""

from __future__ import annotations

import ast
import atexit
import gc
import os
import re
import shlex
import sys
from contextlib import redirect_stderr
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn, TextIO, cast

import click

import dpfci
from dpfci.cli.flags import flag_values
from dpfci.errors import InputError, RunError, without_secrets
from dpfci.storage.signals import Terminated, exiting_on_signals
from dpfci.wording import printable

if TYPE_CHECKING:
    from dpfci.results.listing import Listing

TERMINAL_ROWS = 30
_OBJECTS_BETWEEN_COLLECTIONS = 700_000


class _Respelling:
    """This is standard error, on which every notice names options as flags."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(as_flags(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Command(click.Command):
    """This refuses a second value for a flag that takes one, where click would keep the last."""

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
    """This turns every expected failure into a message and an exit status."""

    command_class = _Command

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> None:
        context.with_resource(redirect_stderr(cast(TextIO, _Respelling(sys.stderr))))
        context.with_resource(exiting_on_signals())
        try:
            super().invoke(context)
            sys.stdout.flush()
        except KeyboardInterrupt:
            try:
                say("dpfci: interrupted")
            finally:
                os._exit(130)  # A thread that is compiling cannot be stopped, and would hold up an exit.
        except Terminated as signalled:
            os._exit(signalled.args[0])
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
    say("\n".join(map(printable, f"dpfci: error: {cause}".split("\n"))))
    sys.exit(status)


def say(message: str) -> None:
    print(without_secrets(message), file=sys.stderr, flush=True)


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(dpfci.__version__, prog_name="dpfci")
def main() -> None:
    """Find the patterns that hold in uncertain transactions. Start with: dpfci discover FILE

    FILE is a text file with a transaction on each line, such as "a b c : 0.9"; a table in CSV, TSV, Parquet,
    Excel, JSON or ARFF; a folder or glob of parts; or - for standard input.
    """
    # Importing numba makes many objects and no garbage: looking through them, also at exit, is wasted.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def typed_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that were typed, since the API has the defaults."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


def target_of(output: str | None) -> str | BinaryIO | None:
    """Return where the rows go: a path, standard output, or nowhere if a terminal gets a table."""
    return sys.stdout.buffer if output == "-" or (output is None and not sys.stdout.isatty()) else output


def report(table: Listing, target: str | BinaryIO | None, rows: int | None = None) -> None:
    """Show the leading rows, unless they were written, and then the summary."""
    rows, where = rows or TERMINAL_ROWS, f"; written to {target}" if isinstance(target, str) else ""
    if target is None and len(table):
        click.echo(table.to_text(rows))
        where = "; for all of them, give `output` or use a pipe" if len(table) > rows else ""
    sys.stdout.flush()
    say(table.summary() + where)


def deliver(table: Listing, target: str | BinaryIO | None, **title: Any) -> None:
    """Write a finished table to any target, and report it."""
    if target is not None:
        table.write(target, **title)
    report(table, target)


def as_flags(message: str) -> str:
    """Respell the options in a message: `min_support` as --min-support, `kind="closed"` as --kind closed."""
    switches = {
        option.name: option.is_flag
        for command in main.commands.values()
        for option in command.params
        if isinstance(option, click.Option)
    }

    def respell(match: re.Match[str]) -> str:
        name, value = match.groups("")
        if name not in switches:
            return match[0]
        try:
            call: Any = ast.parse(f"options({match[0][1:-1]})", mode="eval").body
            options = [(keyword.arg, ast.literal_eval(keyword.value)) for keyword in call.keywords]
        except (SyntaxError, ValueError, AttributeError):
            options = []
        typed = [
            word
            for own, given in options
            for each in flag_values(str(own), given, switches.get(own, False))
            for word in _typed(own, each)
        ]
        return " ".join(typed) or f"--{name.replace('_', '-')} {value.replace(chr(34), '')}".rstrip()

    return re.sub(r"`(\w+)(?:=([^`]*))?`", respell, message)


def _typed(name: str, value: Any) -> list[str]:
    """Return an option as it is typed in a shell."""
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    word = str(value)
    if word.isprintable():
        return [flag, shlex.quote(word)]
    return [
        flag,
        "$'" + "".join(char if char.isalnum() and char.isascii() else _escaped(char) for char in word) + "'",
    ]


def _escaped(char: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in char.encode(errors="surrogateescape"))
