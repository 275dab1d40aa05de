"""The layout `lists` is claimed by real lists, or by cells with separators, whose style is inferred here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dpfci.readers import cells, names
from dpfci.readers.decode.lists import BRACKETED, text_of, unbracketed
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.claims import LOOKED_AT, Claim, Weight, is_prose, is_separated, set_aside
from dpfci.readers.infer.evidence import HEAD, Field
from dpfci.readers.infer.roles import Roles, is_plural, lists_labels
from dpfci.readers.infer.spread import Spread
from dpfci.readers.schema import ListStyle
from dpfci.readers.table import Table, record_keys

_SEPARATORS = ("|", ";", ",", "\t", "", " ")
"""The first that occurs parts the items. The empty one stands for white space other than plain spaces."""
_CONDITION = "a cell lists several items"


def claims(roles: Roles) -> Iterator[Claim]:
    item, options = roles.item, roles.options
    if options.quantity:
        return
    if not item:
        for field in roles.others[:LOOKED_AT]:
            if not field.readable:
                yield from _paths(roles, field)
            elif field.content == "words" and _lists_items(field):
                weight = Weight.STRONG if len(roles.others) == 1 else Weight.WEAK
                yield Claim(weight, _CONDITION, {"item": field.name})
    elif item.column.holds_lists:
        yield Claim(Weight.STRONG, _CONDITION, {})
    elif roles.key and roles.key.repeats and not (roles.independent and is_plural(item)):
        if is_plural(item) and is_separated(item):
            yield Claim(Weight.WEAK, _CONDITION, {})
    elif is_plural(item) or (options.item and not roles.key and not roles.others):
        yield Claim(Weight.FAIR, _CONDITION, {})
    elif not (roles.key or roles.others or roles.alternatives) or (
        is_separated(item) and not (roles.key and options.item and item.plain in names.ITEMS)
    ):
        yield Claim(Weight.WEAK, _CONDITION, {})


def _lists_items(field: Field) -> bool:
    """Tell whether cells are made of different numbers of parts, which recur in other places."""
    words = field.first(HEAD).present.encoded.labels.cast(pa.string()).to_pylist()
    between = re.compile(r"\s*(?:[;|\t]|(?<![0-9]),|,(?![0-9]{3}\b))\s*")
    spread = Spread.of([between.split(cell.strip("[]{}")) for cell in words])
    return spread.like_baskets and spread.uneven > 0.1 and not is_prose(field)


def list_fields(field: Field) -> tuple[list[Field], list[Field]]:
    """Return the paths into a column of lists of records that lead to labels, and those to scores."""
    spelled = [f"{field.name}.{key}" for key in record_keys(field.sample)[:LOOKED_AT]]
    paths = [Field(field.evidence, path, path) for path in spelled]
    lists = (own for own in paths if own.column.holds_lists)
    paths = [own for own in lists if not pa.types.is_nested(own.column.values.type.value_type)]
    values = {own: own.sample.flattened()[1].entries.values for own in paths}
    scores = [own for own, held in values.items() if held is not None and 0 < held.min() <= held.max() <= 1]
    return [own for own in paths if own not in scores and lists_labels(own)], scores


def _paths(roles: Roles, field: Field) -> Iterator[Claim]:
    """A detector may list its detections as records, as MegaDetector does."""
    labels, scores = list_fields(field)
    usual = [own for own in scores if names.plain(own.name.rpartition(".")[2]) in names.PROBABILITIES]
    weight, condition = Weight.STRONG if scores else Weight.WEAK, "each listed record is an item"
    ids = set_aside(roles, [own for own in roles.others[:1] if own.readable and own.names_rows])
    for label in labels[:3]:
        for score in [{"probability": own.name} for own in (usual or scores)[:2]] or [{}]:
            yield Claim(weight, condition, {"item": label.name} | score | ids)


def _marks(table: Table, name: Any) -> Counter[Any]:
    """Note which separators and brackets a column has, and count the cells with a label like `a:0.5`."""
    text, marks = text_of(table[name].present), Counter[Any]()
    for chunk in filter(len, text.chunks):
        # A slice shares its buffer with other cells, while a copy holds only its own.
        own = (pa.concat_arrays([chunk]).buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        marks.update(mark for mark in "[{(|;,\t\n\xa0:" if ord(mark) in own and mark.encode() in own)
        marks["text"] += len(own)
    has_brackets = not marks.keys().isdisjoint("[{(")
    if has_brackets and cells.matching(text.combine_chunks(), BRACKETED) == len(text) - text.null_count:
        inner = unbracketed(text).combine_chunks()
        marks["quoted"], marks["text"] = cells.matching(inner, r"""^\s*['"]"""), 0
        marks[","] = cells.matching(inner, ",")
    if marks[":"] or marks["("]:
        found = pc.extract_regex(text, rf"(?P<label>[^\s,;|]*{cells.LABEL_WITH_PROBABILITY})")
        strays = pc.struct_field(found, [0]).drop_null()
        marks.update({("stray", label.strip(",; \t")): len(strays) for label in strays[:1].to_pylist()})
    return marks


def style_of(roles: Roles) -> ListStyle | None:
    """Return how the cells list their items. A few rows may lack the separator that a result's data had."""
    assert roles.item
    if roles.item.column.holds_lists:
        return None
    marks, stored = +roles.evidence.one(_marks, roles.item.name), roles.options.stored
    strays = {mark[1]: count for mark, count in marks.items() if isinstance(mark, tuple)}
    if strays and not roles.options.layout:
        raise Question(
            None,
            f"item {next(iter(strays))!r} seems to hold a probability. Give each item a row of its own, "
            "with the probability beside it",
            Choice({"layout": "lists"}, "it is a label")
            if 2 * sum(strays.values()) < roles.evidence.rows
            else None,
        )
    marks[""] = marks["\n"] + marks["\xa0"]
    marks.update([" ", stored.list_style.separator if stored and stored.list_style else " "])
    bracketed = not marks["text"] and not marks.keys().isdisjoint("[{(")
    separator = next(own for own in _SEPARATORS if marks[own])
    return ListStyle(bracketed, bracketed and bool(marks["quoted"]), separator)
