"""Several joint draws of the same records, such as posterior samples or imputations, become one database."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.correction.matching import ids_of
from dpfci.database import arrays
from dpfci.database.draws import as_versions
from dpfci.database.packed import Packed, Parted
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.loading import finished, load
from dpfci.readers.options import ReadOptions
from dpfci.readers.sources.source import kind_of
from dpfci.wording import counted, summary


def load_draws(draws: Any, options: ReadOptions, names: Iterable[Any] | None) -> PlainDatabase:
    """Each draw is read as the first was. Its records are matched by their ids, or else by position."""
    is_list = isinstance(draws, Iterable) and not (isinstance(draws, str | dict) or hasattr(draws, "columns"))
    if not is_list or getattr(draws, "ndim", 3) != 3 or not len(draws := list(draws)):
        raise InputError("`draws` must be a list of frames, or an array of draws by records by items")
    read, own, names = list[PlainDatabase](), replace(options, truth=None), names and list(names)
    for number, draw in enumerate(draws):
        try:
            read.append(load(draw, own, names=names).database)
            _check(read[-1], read[0], kind_of(draw) == "array")
        except InputError as error:
            raise InputError(f"draws[{number}]: {error}") from None
        own = replace(own, stored=read[0].schema)
    first, kinds = read[0], {own.labels.type for own in read if len(own.labels)}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    labels = pc.unique(pa.concat_arrays([own.labels.cast(kind) for own in read])).sort()
    codes = (arrays.to_numpy(pc.index_in(own.labels.cast(kind), labels), np.int32) for own in read)
    every = Packed.joined(
        [replace(Packed.of(own), ids=None).recoded(new) for own, new in zip(read, codes, strict=True)]
    )
    rows = np.column_stack([number * len(first) + _places(own, first) for number, own in enumerate(read)])
    versions = as_versions(arrays.offsets_of(every.lengths), every.items.astype(np.int32), rows, every.marks)
    origin = first.origin._replace(
        reading=summary(counted(len(read), "draw"), first.reading),
        unknown_columns=functools.reduce(dict.__or__, (own.unknown_columns or {} for own in read)),
    )
    return finished(Parted([replace(versions, ids=first.row_ids)], labels, None, origin), options)


def _places(draw: PlainDatabase, first: PlainDatabase) -> Any:
    """Return where a draw has each record of the first, or -1."""
    if draw.row_ids == first.row_ids:
        return np.arange(len(first))
    return arrays.to_numpy(pc.index_in(ids_of(first), ids_of(draw)), np.intp, -1)


def _check(draw: PlainDatabase, first: PlainDatabase, is_matrix: bool) -> None:
    if draw.census.by_item or (draw.row_probabilities < 1).any():
        raise InputError(
            "a draw says which items are there, but this has probabilities. Give 0 and 1, or booleans"
        )
    if len(draw) != len(first) or (is_matrix and len(draw.labels) != len(first.labels)):
        sizes = (
            f"{counted(len(own), 'record')} and {counted(len(own.labels), 'item')}" for own in (draw, first)
        )
        raise InputError("it has {}, but the first draw has {}. Each needs the same records".format(*sizes))
    places = _places(draw, first)
    if places.min(initial=0) < 0 or len(np.unique(places)) < len(places):
        raise InputError("its ids are not those of the first draw, once each. Each needs the same records")
