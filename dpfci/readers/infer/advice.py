"""Where the evidence is short, reading stops with advice that has been tried.

Inference raises a `Question` with the choices that it thinks likely. `advised` reads the first rows with
each, and the message names only those that gave a database, with the transaction that each starts with.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.faults import At, Fault
from dpfci.readers.options import ReadOptions
from dpfci.wording import counted, printable, spelled

_MOST_WAYS, _MOST_TRIALS, _ITEMS_SHOWN = 6, 40, 6
_ADDITIVE = {"ignore", "missing", "bins"}

Value = TypeVar("Value")
Trial = Callable[[ReadOptions], tuple[PlainDatabase, bool]]
"""A trial gives the database of the first rows, and whether those are all the rows."""


class Choice(NamedTuple):
    options: dict[str, Any]
    condition: str
    """This completes `Pass these options if ...`."""


class Question(Fault):
    def __init__(self, where: At | str | None, cause: str, *choices: Choice | None) -> None:
        """A choice that is None is not offered."""
        super().__init__(where, cause)
        self.choices = list(filter(None, choices))


def advised(read: Callable[[ReadOptions], Value], trial: Trial, options: ReadOptions) -> Value:
    """Read, or raise an error that is safe to print whatever cells it quotes. It has one choice to a line."""
    try:
        return read(options)
    except InputError as error:
        lines, choices = [str(error)], getattr(error, "choices", ())
    ways: dict[str, str] = {}
    obstacles: list[str] = []
    for choice, outcome in itertools.islice(_tried(choices, trial, options, Choice({}, "")), _MOST_TRIALS):
        if isinstance(outcome, InputError):
            obstacles.append(f"The likeliest reading stops at {outcome}")
            continue
        offer = f"{'Or pass' if ways else 'Pass'} {spelled(choice.options)} if {choice.condition}"
        ways.setdefault(outcome[0].fingerprint, f"{offer}: {_in_words(*outcome)}")
        if len(ways) == _MOST_WAYS:
            break
    raise InputError("\n".join(map(printable, lines + (list(ways.values()) or obstacles[:1]))))


def _tried(
    choices: Iterable[Choice], trial: Trial, options: ReadOptions, made: Choice
) -> Iterator[tuple[Choice, Any]]:
    """A choice may lead to a further question. It then takes in the options that settle that one too."""
    for more, condition in choices:
        undoes = any(made.options[name] != more[name] for name in (more.keys() & made.options) - _ADDITIVE)
        if undoes or (further := options.following(more)) == options:
            continue
        together = made.options | more
        for name in more.keys() & _ADDITIVE:
            if isinstance(joined := getattr(further, name), tuple):
                together[name] = dict(joined) if name == "bins" else joined
        choice = Choice(together, " and ".join(filter(None, (made.condition, condition))))
        try:
            yield choice, trial(further)
        except InputError as error:
            if isinstance(error, Question) and error.choices:
                yield from _tried(error.choices, trial, further, choice)
            else:
                yield choice, error


def _in_words(database: PlainDatabase, complete: bool) -> str:
    length, chances = int(database.offsets[1]), database.item_probabilities
    items = [
        repr(database.labels[database.items[entry]].as_py())[:60]
        + ("" if chances is None else f": {chances[entry]:.4g}")
        for entry in range(min(length, _ITEMS_SHOWN))
    ]
    first = "{" + ", ".join([*items, "..."] if length > _ITEMS_SHOWN else items) + "}"
    if database.row_probabilities[0] < 1:
        first += f" with probability {database.row_probabilities[0]:.4g}"
    gives = "that gives" if complete else "the first rows give"
    return f"{gives} {counted(len(database), 'transaction')}, starting with {first}"
