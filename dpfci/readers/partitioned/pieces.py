"""The tasks that turn a partition into rows in the whole data's codes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.packed import Packed, narrowed
from dpfci.database.plain import PlainDatabase
from dpfci.readers import loading, rival_signs, rivals
from dpfci.readers.advice import Loaded
from dpfci.readers.partitioned.partitions import Partition, marked_place
from dpfci.readers.partitioned.regrouping import Ids
from dpfci.readers.reading import Reading
from dpfci.readers.tables import layouts
from dpfci.readers.tables.keys import Key
from dpfci.readers.tables.roles import assign
from dpfci.readers.tables.sheet import MISSING, Sheet, columns_of
from dpfci.wording import summary


class ReadPiece(NamedTuple):
    """Rows in the codes of their own labels. Where rows are versions, `rows.ids` has each one's record."""

    rows: Packed
    labels: pa.Array
    names: pa.Array | None = None
    """The transactions of a long table, by which messages go."""


class Tidings(NamedTuple):
    """What the caller needs to know of a piece."""

    mentions: pa.Array
    """Its labels, in the order in which they first appear."""
    rows: int
    weighted: bool
    id_type: pa.DataType | None
    declared: Any
    item_names: tuple[tuple[str, str], ...]
    summary: str


def read_piece(
    partition: Partition, load: Any, reading: Reading, watched: list[tuple[Any, ...]]
) -> list[Any]:
    """The piece and its tidings; then the ids by each key that is `watched`."""
    with partition.with_true_lines(reading):
        loaded, sheet = partition.read(load, reading)
        return [*_piece(loaded), *(watched_ids(loaded, sheet, key) for key in watched)]


def watched_ids(loaded: Loaded, sheet: Sheet | None, names: tuple[Any, ...]) -> Ids:
    if sheet is None:
        return _ids(loaded.draft.row_ids)
    key = Key([column for column in sheet.columns if column.name in names])
    if (known := key.codes != MISSING).all():
        return Ids.of(*key.encoded())
    return _ids(key.by_row().filter(pa.array(known)))


def _ids(values: pa.Array) -> Ids:
    coded = values.dictionary_encode()
    return Ids.of(arrays.to_numpy(coded.indices, np.int32), coded.dictionary)


def _piece(loaded: Loaded) -> tuple[ReadPiece, Tidings]:
    database, reading, draft, _ = loaded
    ids = database.row_ids
    if draft.record_ids is not None:
        ids = (
            draft.record_ids.dictionary_decode()
            if pa.types.is_dictionary(draft.record_ids.type)
            else draft.record_ids
        )
    names = database.row_ids if is_grouped(reading) else None
    tidings = Tidings(
        draft.labels,
        len(database),
        draft.row_probabilities is not None,
        None if ids is None else ids.type,
        draft.clues.declared,
        draft.choices.get("item_names", ()),
        database.reading,
    )
    return ReadPiece(replace(Packed.of(database), ids=ids), database.labels, names), tidings


def is_grouped(reading: Reading) -> bool:
    """Whether a transaction takes several rows of a table."""
    return reading.layout == "long" and bool(reading.transaction) and reading.alternatives is not True


def long_cells(
    partition: Partition, load: Any, reading: Reading
) -> tuple[pa.Table, Ids, tuple[pa.Array, bool, str]]:
    """The columns that are used, then each row's partition and number; the transactions; and some tidings."""
    assert reading.settled
    with partition.with_true_lines(reading):
        sheet = partition.sheet(load, reading)
        roles = assign(sheet, reading)
        if reading.settled.margins:
            layouts.refuse_margins(roles, "long")
        key = Key([*(roles.alternatives.columns if roles.alternatives else ()), *roles.transaction])
        key.refuse_missing(sheet.cell, "transaction")
        assert roles.item
        columns = {column.name: column for column in sheet.columns}
        cells = [columns[name].values for name in reading.named_columns]
        cells = [own.cast(own.type.value_type) if pa.types.is_dictionary(own.type) else own for own in cells]
        origin = (np.full(sheet.rows, partition.number), np.arange(sheet.rows))
        cells += [arrays.to_arrow(own.astype(np.int32)) for own in origin]
        table = pa.table(cells, list(map(str, range(len(cells)))))
        return (
            table,
            Ids.of(*key.encoded()),
            (roles.item.encoded.labels, roles.item.typed, summary("", *sheet.notes)),
        )


def read_cells(table: pa.Table, source: str, typed: bool, reading: Reading) -> tuple[ReadPiece, Tidings]:
    """Whole transactions of a long table, as `long_cells` gave their rows."""
    assert reading.settled
    *columns, partitions, numbers = columns_of(table, typed)
    for column, name in zip(columns, reading.named_columns, strict=True):
        column.name = name

    def place(row: int) -> str:
        return marked_place(partitions.values[row].as_py(), numbers.values[row].as_py())

    settled = replace(reading.settled, columns=tuple(reading.named_columns), margins=False)
    return _piece(
        loading.read_sheet(
            Sheet(source, columns, len(table), place), replace(reading, ignore=(), settled=settled)
        )
    )


class Glossary(NamedTuple):
    """From the labels that the pieces have to the whole data's."""

    mentions: pa.Array
    codes: NDArray[np.int32]
    """For each mention; MISSING if it is ignored."""
    labels: pa.Array
    id_type: pa.DataType | None


def recoded(piece: ReadPiece, glossary: Glossary) -> tuple[ReadPiece, tuple[bool, bool, int]]:
    """Also gives whether it has item probabilities, whether any is below 1, and its number of entries."""
    places = pc.index_in(piece.labels.cast(glossary.mentions.type), glossary.mentions)
    codes, rows = glossary.codes[arrays.to_numpy(places, np.intp)], piece.rows
    if (codes == MISSING).any():
        kept = (codes != MISSING)[rows.items]
        lengths = np.diff(np.append(0, np.cumsum(kept))[arrays.offsets_of(rows.lengths)])
        chances = None if rows.chances is None else rows.chances[kept]
        rows = replace(rows, lengths=narrowed(lengths), items=rows.items[kept], chances=chances)
    ids = None if glossary.id_type is None or rows.ids is None else rows.ids.cast(glossary.id_type)
    rows = replace(rows.recoded(np.maximum(codes, 0)), ids=ids)
    below = rows.chances is not None and bool(rows.chances.min(initial=1) < 1)
    return piece._replace(rows=rows, labels=None), (rows.chances is not None, below, rows.entries)


def _chances(rows: Packed) -> NDArray[np.float64]:
    return np.ones(rows.entries) if rows.chances is None else rows.chances


def _uncertain(rows: Packed, labels: pa.Array) -> PlainDatabase:
    return replace(rows, chances=_chances(rows), ids=None).unpacked(labels)


def sampled(piece: ReadPiece, labels: pa.Array, count: int) -> tuple[Packed, NDArray[np.int64], Any]:
    """Some rows, their numbers, and their transactions."""
    database = _uncertain(piece.rows, labels)
    rows = rival_signs.spread_rows(len(database), count)
    names = None if piece.names is None else piece.names.take(arrays.to_arrow(rows))
    return Packed.of(rival_signs.some_rows(database, count)), rows, names


def weighed(piece: ReadPiece, labels: pa.Array, groups: list[Any]) -> NDArray[np.bool_]:
    return rival_signs.weighed(_uncertain(piece.rows, labels), groups)


def place_of(source: str, number: int, row: int, names: pa.Array | None, at: int) -> str:
    return marked_place(number, row) if names is None else f"{source}, transaction {names[at].as_py()!r}"


def with_rivals(
    piece: ReadPiece, labels: pa.Array, groups: list[Any], uncertain: bool, source: str, number: int
) -> Packed:
    rows = replace(piece.rows, chances=_chances(piece.rows) if uncertain else None)
    if not groups:
        return rows
    database = _uncertain(rows, labels)
    database = rivals.with_rival_labels(
        database, groups, lambda row: place_of(source, number, row, piece.names, row)
    )
    return replace(rows, chances=database.item_probabilities) if uncertain else rows


def rows_in(rows: Packed) -> int:
    return rows.rows


def as_table(rows: Packed) -> tuple[pa.Table, Ids]:
    """For versions to be brought together."""
    whole, offsets = rows.excerpt(), arrays.to_arrow(arrays.offsets_of(rows.lengths))
    lists = {"items": whole.items} | ({} if rows.chances is None else {"chances": rows.chances})
    columns = {
        name: pa.LargeListArray.from_arrays(offsets, arrays.to_arrow(own)) for name, own in lists.items()
    }
    return pa.table(columns | {"weights": arrays.to_arrow(whole.weights), "ids": rows.ids}), _ids(rows.ids)


def as_records(table: pa.Table, labels: pa.Array, source: str) -> tuple[Packed, int]:
    def flat(name: str, kind: Any) -> Any:
        return arrays.to_numpy(pc.list_flatten(table[name]), kind) if name in table.column_names else None

    lengths = arrays.to_numpy(pc.list_value_length(table["items"]), np.int64)
    rows = Packed(
        lengths,
        flat("items", np.int32),
        flat("chances", np.float64),
        arrays.to_numpy(table["weights"], np.float64),
    )
    database = rivals.with_versions(rows.unpacked(labels), table["ids"].combine_chunks(), source)
    return Packed.of(database), len(database)
