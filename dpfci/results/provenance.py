"""A provenance says where a result came from. Parquet files and folders carry a record of it."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from dpfci.database.base import AnyDatabase
from dpfci.engines.options import Options
from dpfci.errors import InputError
from dpfci.version import __version__

FORMAT = 2
"""This is the version of Parquet files and folders. Raise it if an older release would misread a change."""

FORMAT_COLUMN = "dpfci_format"
"""CSV, JSON Lines and text have no room for a record. They are in version 1 unless they have this column."""

NARROWING = ("top_k", "min_length", "max_length", "include", "exclude")
_ELSEWHERE = "; mined elsewhere as "


@dataclass(frozen=True)
class Provenance:
    """This is what it takes to repeat a run. `options` are those of `mine`, with the user's own labels."""

    options: dict[str, Any]
    definition: str
    data_hash: str
    transactions: int
    reading: str
    version: str
    min_support_share: float | None = None
    """This is the support as a share of the transactions, if it was given as one."""
    schema: dict[str, Any] | None = dataclasses.field(default=None, repr=False)
    """This holds every choice about how the data was read, by which other data is read too."""

    @classmethod
    def of(cls, database: AnyDatabase, options: Options, share: float | None = None) -> Provenance:
        given = dataclasses.asdict(options)
        for name in ("include", "exclude"):
            given[name] = [database.labels[code].as_py() for code in given[name]]
        return cls.on(database, given, options.definition, share)

    @classmethod
    def on(
        cls, database: AnyDatabase, options: dict[str, Any], definition: str, share: float | None
    ) -> Provenance:
        """Return the provenance of any table that was computed on this database."""
        schema = database.schema and database.schema.to_record()
        return cls(
            options,
            definition,
            database.fingerprint,
            len(database),
            database.reading,
            __version__,
            share,
            schema,
        )

    @property
    def narrowing(self) -> str:
        """Return the options that chose among the itemsets of the definition, such as `max_length=2`."""
        return ", ".join(
            f"{name}={self.options[name]}"
            for name in NARROWING
            if self.options[name] not in ([], getattr(Options, name))
        )

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def evaluated_on(database: AnyDatabase, source: Provenance | None) -> Provenance | None:
    """Return the provenance of a table's values on other data."""
    return source and Provenance.on(database, source.options, elsewhere(source), source.min_support_share)


def elsewhere(source: Provenance, how: str = "") -> str:
    """Return the definition of an evaluated table, which ends in that of the run that found its rows."""
    return f"evaluated{how}{_ELSEWHERE}{source.definition.rpartition(_ELSEWHERE)[2]}"


class RowCounts(NamedTuple):
    """These count a result's rows, those that were sampled, and the borderline itemsets on either side."""

    rows: int = 0
    sampled: int = 0
    borderline_in: int = 0
    borderline_out: int = 0

    def plus(self, other: RowCounts) -> RowCounts:
        return RowCounts(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


def dump_record(provenance: Provenance | None, **facts: Any) -> str:
    """Write the JSON record of a stored table. It holds no time or host, so equal runs give equal bytes."""
    return json.dumps({"format": FORMAT, **(provenance.to_dict() if provenance else {}), **facts})


def load_record(text: bytes, place: str) -> dict[str, Any]:
    """Parse a record, and refuse one that a later release wrote."""
    try:
        record: dict[str, Any] = json.loads(text)
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{place} is damaged, or dpfci did not write it") from None
    if newer:
        raise InputError(
            f"{place} is in format {record['format']}, and dpfci {__version__} reads formats up to "
            f"{FORMAT}: upgrade dpfci"
        )
    return record
