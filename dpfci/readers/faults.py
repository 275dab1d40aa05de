"""A fault in the data is a record of its place and its cause. It becomes a message only once, in `advice`."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any, NamedTuple

from dpfci.errors import InputError

HEAD = -1
"""This is the number of the part that holds only the first rows of the data."""


class At(NamedTuple):
    """This is a row of a part, or one of its cells; or else a transaction that takes several rows."""

    part: int
    row: int
    column: Any = None
    transaction: Any = None


class Fault(InputError):
    """`where` is None for the source as a whole. `kind` and `subject` tell `remedies` what to offer."""

    def __init__(self, where: At | str | None, cause: str, kind: str = "", subject: Any = None) -> None:
        super().__init__(f"{where}: {cause}")
        self.where, self.cause, self.kind, self.subject = where, cause, kind, subject

    def __reduce__(self) -> tuple[Any, ...]:
        return Fault, (self.where, self.cause, self.kind, self.subject)


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """Return a sentence that offers the nearest known name, or nothing if none is near."""
    close = difflib.get_close_matches(str(name), list(map(str, known)), 1)
    return f". Did you mean {close[0]!r}?" if close else ""
