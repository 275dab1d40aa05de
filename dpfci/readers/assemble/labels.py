"""The labels of all parts are merged, named and sorted, and the ignored ones are left out."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers import cells
from dpfci.readers.codes import MISSING
from dpfci.readers.faults import Fault, suggestion
from dpfci.readers.parts import PartSummary
from dpfci.readers.rows import Role
from dpfci.readers.schema import Groups, Schema
from dpfci.wording import canonical


class Codebook(NamedTuple):
    """This leads from what the parts have to what the whole data has."""

    mentions: pa.Array
    """These are the parts' labels in the order of their first mentions. Those of `context` come last."""
    codes: NDArray[np.int32]
    """Each mention has its code here, or MISSING if it is ignored."""
    labels: pa.Array
    context: int
    types: dict[Role, pa.DataType]
    """These are the values that the rows of all parts carry."""
    uncertain: bool

    @property
    def order(self) -> NDArray[np.intp]:
        """Return the codes of all but the context, in the order of their first mentions."""
        codes = self.codes[: len(self.codes) - self.context]
        return codes[codes != MISSING].astype(np.intp)

    def codes_of(self, mentions: pa.Array) -> NDArray[np.int32]:
        """A null mention gets MISSING."""
        if mentions is self.mentions:
            return self.codes
        places = pc.index_in(mentions.cast(self.mentions.type), self.mentions)
        return np.append(self.codes, np.int32(MISSING))[arrays.to_numpy(places, np.intp, MISSING)]


def _merged(pieces: list[pa.Array]) -> pa.Array:
    """The labels are integers only if all are."""
    pieces = [own for own in pieces if len(own)] or pieces[:1]
    kind = pieces[0].type if len({own.type for own in pieces}) == 1 else pa.string()
    return pieces[0] if len(pieces) == 1 else pc.unique(pa.concat_arrays([own.cast(kind) for own in pieces]))


def _common_type(types: set[Any]) -> pa.DataType:
    """The parts of a JSON file may hold one column as integers, as floats and as text."""
    types = types - {pa.null()} or types
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types == {pa.int64(), pa.float64()} else pa.string()


def item_names(
    declared: Iterable[tuple[str, str]], summaries: list[PartSummary], stored: Schema | None
) -> tuple[tuple[str, str], ...]:
    """Return what `@ITEM` lines call the items. Items that share a name each keep their number beside it.

    A result's names serve where the data has none, or the same ones.
    """
    names: dict[str, str] = {}
    for label, name in declared:
        if name and names.setdefault(label, canonical(name)) != canonical(name):
            raise Fault(None, f"item {label} is named both {names[label]!r} and {name!r}")
    known = dict(stored.item_names) if stored else {}
    if all(known.get(label) in (name, f"{name} ({label})") for label, name in names.items()):
        return tuple(known.items())
    labels = _merged([summary.labels for summary in summaries]).to_pylist()
    counts = Counter(names.get(label, label) for label in labels)
    return tuple(
        (own, name if counts[name] <= 1 or name == own else f"{name} ({own})") for own, name in names.items()
    )


def codebook(summaries: list[PartSummary], schema: Schema, columns: Iterable[Any] | None) -> Codebook:
    """A misspelled name to ignore may mean one of `columns`. With None for them, it may be missing."""
    spelled = mentions = _merged([summary.labels for summary in summaries])
    items = len(mentions)
    context = [own for summary in summaries for own in summary.context]
    if context:
        spelled = mentions = _merged([mentions, *context, arrays.strings_of([])])
    if names := dict(schema.item_names):
        spelled = arrays.strings_of(names.get(label, label) for label in mentions.to_pylist())
    shared_name = names and len(pc.unique(spelled)) < len(spelled)
    if shared_name or (context and len(_merged(context)) + items > len(spelled)):
        raise Fault(
            None, "two different items read the same, by their `@ITEM` names or by `context`. Rename one"
        )
    order = summaries[0].order if spelled is summaries[0].labels else None
    order = arrays.to_numpy(pc.sort_indices(spelled), np.intp) if order is None else order
    if schema.ignored_items:
        wanted = [canonical(str(name)) for name in schema.ignored_items]
        codes_of(spelled, (tuple(wanted),), None if columns is None else (), "ignore", columns or ())
        order = order[~cells.among(spelled, wanted)[order]]
    codes = np.full(len(spelled), MISSING, np.int32)
    codes[order] = np.arange(len(order), dtype=np.int32)
    filled = [summary.types for summary in summaries if summary.rows] or [summaries[0].types]
    kinds = {role: {types.get(role) for types in filled} for role in filled[0]}
    types = {role: _common_type(own) for role, own in kinds.items() if None not in own}
    uncertain = any(summary.uncertain for summary in summaries)
    ordered = spelled.take(arrays.to_arrow(order))
    return Codebook(mentions, codes, ordered, len(mentions) - items, types, uncertain)


def codes_of(
    labels: pa.Array,
    groups: Groups,
    excused: Container[str] | None,
    option: str = "",
    columns: Iterable[Any] = (),
) -> list[list[int]]:
    """Return the codes of the labels that the data has. It may lack the `excused`, or with None any."""
    wanted = [canonical(str(label)) for group in groups for label in group]
    spellings = labels.cast(pa.string())
    places = pc.index_in(arrays.strings_of(wanted), spellings).to_pylist()
    for label, code in zip(wanted, places, strict=True):
        if code is None and excused is not None and label not in excused:
            hint = suggestion(label, [*columns, *spellings[:10_000].to_pylist()])
            raise InputError(
                f"`{option}` names {label!r}, which is no {'column and no ' if columns else ''}item{hint}"
            )
    ends = arrays.offsets_of(list(map(len, groups)))
    found = (places[start:end] for start, end in itertools.pairwise(ends))
    return [[code for code in group if code is not None] for group in found]


def labels_of(labels: pa.Array, groups: Iterable[Any]) -> Groups:
    places = (arrays.to_arrow(np.array(codes, np.int64)) for codes in groups)
    return tuple(tuple(labels.take(own).to_pylist()) for own in places)
