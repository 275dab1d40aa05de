"""Stopping where the evidence is short, with advice that has been tried.

A reader that cannot choose raises a `Doubt` with the choices it thinks likely. `advised` reads the source
with each, and the message names only those that gave a database, with the transaction that each starts with.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.reading import Reading
from dpfci.wording import counted, printable, spelled

_MOST_WAYS, _ITEMS_SHOWN = 6, 6


class Loaded(NamedTuple):
    database: PlainDatabase
    reading: Reading
    """Explicit: it holds every choice that was made."""
    draft: Any = None
    """What a partial reading was made of, for the caller to finish it with the other parts."""
    groups: Any = None
    """The `RecordGroups`, if the reading has `by` and the source is a table."""


Attempt = Callable[[Reading], Loaded]


class Choice(NamedTuple):
    options: dict[str, Any]
    condition: str
    """Completes `Pass these options if ...`."""


class Doubt(InputError):
    def __init__(self, problem: str, choices: Iterable[Choice] = ()) -> None:
        super().__init__(problem)
        self.choices = list(choices)


class _Way(NamedTuple):
    choice: Choice
    fingerprint: str
    outcome: str


def advised(attempt: Attempt, reading: Reading) -> Loaded:
    """The database; or an error that is safe to print, whatever names and cells it quotes."""
    try:
        return attempt(reading)
    except Doubt as doubt:
        message = _message(doubt, attempt, reading)
    except InputError as error:
        message = str(error)
    raise InputError(printable(message))


def _message(doubt: Doubt, attempt: Attempt, reading: Reading) -> str:
    ways: dict[str, _Way] = {}
    obstacles: list[str] = []
    for way in _ways(doubt, attempt, reading, Choice({}, ""), obstacles):
        ways.setdefault(way.fingerprint, way)
        if len(ways) == _MOST_WAYS:
            break
    if not ways:
        return ". The likeliest reading stops at ".join([str(doubt), *obstacles[:1]])
    offers = (f"{spelled(choice.options)} if {choice.condition}: {said}" for choice, _, said in ways.values())
    return f"{doubt}. Pass " + ". Or pass ".join(offers)


def _ways(
    doubt: Doubt, attempt: Attempt, reading: Reading, made: Choice, obstacles: list[str]
) -> Iterator[_Way]:
    """A choice may lead to a further doubt: then the way takes in the options that settle that one too."""
    for options, condition in doubt.choices:
        further = reading.following(options)
        if further == reading:
            continue
        together = made.options | options
        if "ignore" in options:
            together["ignore"] = further.ignore
        choice = Choice(together, " and ".join(filter(None, (made.condition, condition))))
        try:
            database = attempt(further).database
        except InputError as error:
            if isinstance(error, Doubt) and error.choices:
                yield from _ways(error, attempt, further, choice, obstacles)
            else:
                obstacles.append(str(error))
        else:
            yield _Way(choice, database.fingerprint, _outcome(database))


def _outcome(database: PlainDatabase) -> str:
    length, chances = int(database.offsets[1]), database.item_probabilities
    items = [
        repr(database.labels[database.items[entry]].as_py())[:60]
        + ("" if chances is None else f": {chances[entry]:.4g}")
        for entry in range(min(length, _ITEMS_SHOWN))
    ] + ["..."] * (length > _ITEMS_SHOWN)
    first = "{" + ", ".join(items) + "}"
    if database.row_probabilities[0] < 1:
        first += f" with probability {database.row_probabilities[0]:.4g}"
    return f"that gives {counted(len(database), 'transaction')}, starting with {first}"
