"""A `Comparison` says what a contrast compares. It is checked before any data is read, and then settled."""

from __future__ import annotations

import functools
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.api.sources import RunContext
from dpfci.database import arrays
from dpfci.database.base import AnyDatabase
from dpfci.errors import InputError
from dpfci.readers import cells
from dpfci.readers.assemble.groups import recordings_of, values_beside
from dpfci.readers.codes import MISSING, Encoded, paired
from dpfci.readers.options import ReadOptions, column_name
from dpfci.results.labels import show
from dpfci.wording import counted, note, spelled

if TYPE_CHECKING:
    from dpfci.findings.design import Design

MOST_GROUPS = 255
GROUPS_SHOWN = 5
_MANY_NUMBERS, _MANY_FRACTIONS, _SMALL_GROUP = 20, 10, 5
_BESIDE = True
"""A stored contrast has this in place of values that were given beside the data."""


class Compared(NamedTuple):
    database: AnyDatabase
    design: Design
    groups: list[Any]
    """They are sorted, and are all strings, all integers or all booleans. An outcome has none."""
    said: str


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each field is None, False, a column's name, a value for each transaction, or a file of those."""

    by: Any = None
    outcome: Any = None
    """False says that `by` holds groups, although they look like measurements."""
    strata: Any = None
    """This may be several names. Those never repeat, and the values of strata always do."""
    blocks: Any = None
    """False says that the transactions are independent."""

    def __post_init__(self) -> None:
        if ("by" in self._given) == ("outcome" in self._given):
            raise InputError(
                "`by` and `outcome` do not go together: give only one of them"
                if "by" in self._given
                else "give `by`, the column of the groups, or `outcome`, a column of numbers"
            )
        names = [str(name) for option in self._given for name in self._names(option)]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"column {name!r} is named for two purposes: give it one")

    @classmethod
    def following(cls, stored: dict[str, Any], **given: Any) -> Comparison:
        """Return a contrast's own comparison, with any options that are given anew."""
        kept = {own.name: stored.get(own.name) for own in fields(cls)}
        kept |= {name: value for name, value in given.items() if value is not None}
        for name in (name for name in kept if kept[name] is _BESIDE):
            raise InputError(f"give `{name}` again, since this contrast had it as a list and not as a column")
        return cls(**kept)

    @property
    def _given(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if own is not None and own is not False}

    def _names(self, option: str) -> list[Any]:
        """Return the columns that an option names, or none if it gives values."""
        value = getattr(self, option)
        names = list(value) if option == "strata" and isinstance(value, list | tuple) else [value]
        are_names = all(map(_is_name, names)) and len(set(names)) == len(names)
        return list(map(column_name, names)) if are_names else []

    @property
    def record(self) -> dict[str, Any]:
        """Return what a stored contrast keeps of this."""
        named = {name: self._names(name) or [_BESIDE] for name in self._given}
        return vars(self) | {name: own if len(own) > 1 else own[0] for name, own in named.items()}

    def settled(self, context: RunContext, data: Any, reading: ReadOptions) -> Compared:
        """Read the data, without the columns that are compared. A record that lacks a value is left out."""
        from dpfci.findings.design import LEFT_OUT, Design

        database, values = self._loaded(context, data, reading)
        option = "by" if "by" in values else "outcome"
        strata = [Encoded.of(own).codes for own in values.get("strata", [])]
        within = functools.reduce(paired, strata, np.zeros(len(database), np.int32))
        blocks = Encoded.of(values["blocks"][0]).codes if "blocks" in values else None
        if self.blocks is None and (recordings := recordings_of(database)) is not None:
            blocks = Encoded.of(recordings).codes
            blocks[blocks == MISSING] = blocks.max() + 1 + np.arange(recordings.null_count)
        known = arrays.to_flags(values[option][0].is_valid()) & (within != MISSING)
        known &= True if blocks is None else blocks != MISSING
        own = values[option][0].take(arrays.to_arrow(np.flatnonzero(known)))
        compared, groups = np.zeros(len(known), np.int32 if option == "by" else np.float64), list[Any]()
        if option == "by":
            compared[known], groups = self._groups(Encoded.of(own))
        else:
            compared[known] = arrays.to_numpy(own, np.float64)
            if len(np.unique(compared[known])) < 2:
                raise InputError("`outcome` needs two different numbers or more")
        design = Design.of(compared, np.where(known, within, np.int32(LEFT_OUT)), blocks)
        classes = design.units.strata
        if not ((np.diff(design.levels) != 0) & (np.diff(classes) == 0)).any():
            raise InputError(
                f"`{option}` never varies within one of the {design.records.count:,} `strata`, so nothing is "
                "left to compare: hold fewer columns fixed, or round their values"
            )
        return Compared(database, design, groups, self._in_words(design, groups, blocks, known))

    def _loaded(
        self, context: RunContext, data: Any, reading: ReadOptions
    ) -> tuple[AnyDatabase, dict[str, list[pa.Array]]]:
        named = {option: self._names(option) for option in self._given}
        columns = tuple(name for names in named.values() for name in names)
        database, found = context.open_with_columns(
            data,
            replace(
                reading,
                by=columns,
                outcome=tuple(named.get("outcome", ())),
                may_have_blocks=self.blocks is None and bool(named.get("by") or named.get("outcome")),
                ignore=tuple(name for name in reading.ignore if str(name) not in map(str, columns)),
            ),
        )
        values, waiting = {}, iter(found)
        for option, names in named.items():
            if names and not found:
                raise InputError(
                    f"`{option}` names a column, {names[0]!r}, but this data has none: give the value of "
                    f"each transaction instead, as a list{' or with `by_file`' if option == 'by' else ''}"
                )
            beside = [] if names else [values_beside(option, getattr(self, option), len(database))]
            values[option] = [next(waiting) for _ in names] + beside
        return database, values

    def _groups(self, values: Encoded) -> tuple[NDArray[np.int32], list[Any]]:
        codes, labels = values
        if self.outcome is None and _look_measured(values):
            offer = spelled({"outcome": names[0]}) if (names := self._names("by")) else "them as `outcome`"
            raise InputError(
                f"`by` has {len(labels):,} different numbers, so they seem to be ids or measurements.\n"
                f"Pass {offer} in its place to compare their means.\nOr pass `outcome=False` if each number "
                "is a group"
            )
        if len(labels) > min(MOST_GROUPS, max(len(codes) - 1, 2)):
            raise InputError(
                f"`by` has {len(labels):,} different values in {len(codes):,} rows, so they seem to be ids "
                f"or measurements: sort them into a few groups, {MOST_GROUPS} at most"
            )
        ordered = sorted(names := labels.to_pylist())
        if len(ordered) < 2:
            held = f"every transaction is in {show(ordered)}" if ordered else "no transaction has one"
            raise InputError(f"`by` needs two groups or more, but {held}")
        return np.array(list(map(ordered.index, names)), np.int32)[codes], ordered

    def _in_words(self, design: Design, groups: list[Any], blocks: Any, known: NDArray[np.bool_]) -> str:
        def called(option: str) -> str:
            return f" of {show(names)}" if (names := self._names(option)) else ""

        counts = np.bincount(design.records.lines[known])
        sizes = [
            f"{show([name])}: {size:,}" for name, size in zip(groups[:GROUPS_SHOWN], counts, strict=False)
        ]
        said = [f"groups {', '.join(sizes + ['...'][: len(groups) > GROUPS_SHOWN])}"]
        if not groups:
            said = [f"the outcome{called('outcome')}"]
        if "strata" in self._given:
            said.append(f"within strata{called('strata')}")
        if blocks is not None:
            what = called("blocks") if "blocks" in self._given else " of windows"
            said.append(f"shuffled in {counted(len(np.unique(blocks[known])), 'block')}{what}")
            said.append(note(design.varied_blocks, "block", "compared only within, since it varies there"))
        said.append(note(int((~known).sum()), "transaction", "with an unknown value left out"))
        return ", ".join(filter(None, said))


def _look_measured(values: Encoded) -> bool:
    """Numbered classes run from 0 or 1 without a gap, and each has a few members."""
    numbers = cells.parse_numbers(values.labels.cast(pa.string()))
    if len(numbers) <= _MANY_FRACTIONS or not np.isfinite(numbers).all():
        return False
    if (numbers != np.floor(numbers)).any():
        return True
    are_numbered = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
    return len(numbers) > _MANY_NUMBERS and not (
        are_numbered and np.bincount(values.codes).min() >= _SMALL_GROUP
    )
