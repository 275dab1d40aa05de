"""A result's schema becomes options for other data, so that nothing that it settles is inferred again.

The user's own options come first. Data that lacks the schema's columns is inferred afresh.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dpfci.errors import InputError
from dpfci.readers.cells import NUMBER
from dpfci.readers.names import REMARKS, is_like, plain
from dpfci.readers.options import ReadOptions
from dpfci.readers.schema import MEASURED, ROLES, ColumnType, Schema
from dpfci.readers.sources.files import suffix_of
from dpfci.readers.sources.source import FILE, Source
from dpfci.wording import printable

_BIN = rf"^(.*)=(?:\((-inf)|\[({NUMBER})), ({NUMBER}|inf)\)$"

Bins = dict[str, set[tuple[float, float]]]
"""Each column has the ends of its bins."""


def for_source(options: ReadOptions, source: Source) -> ReadOptions:
    """Return the options for any source. Files like the schema's own are also opened as those were."""
    if not (stored := options.stored) or not stored.layout or source.kind == "database":
        return options
    dialect, form = stored.dialect, stored.dialect.form
    kept: dict[str, Any] = {"duplicates": stored.duplicates, "missing": None if form else dialect.missing}
    if source.files and dialect.format and suffix_of(source.files[0].name) == dialect.suffix:
        kept |= {"encoding": dialect.encoding, "sheet": dialect.sheet, "per_file": dialect.per_file or None}
        if form and (form.name == "numbered" or not form.recognised) and not options.shapes_table:
            kept["format"] = form.name
        elif dialect.delimiter and not form:
            kept["header"] = None if dialect.header else False
            kept["layout"] = "slots" if dialect.ragged == "any" else None
        if form and stored.alternatives is not None:
            kept["alternatives"] = stored.alternatives if form.numbered else ()
    elif source.kind == "array":
        kept["quantity"] = stored.quantity is True or ()
    elif source.kind != "frame":
        del kept["missing"]
    kept |= options.given | {"ignore": (*options.ignore, *stored.ignored_items)}
    return replace(options, **kept)


def for_table(options: ReadOptions, titles: list[Any]) -> ReadOptions:
    """Return options that spell the schema out, if the table has its columns and the user names no others."""
    if not (stored := options.stored):
        return options
    remarks = [own for own in titles if is_like(own, REMARKS) and stored.columns + stored.item]
    unused = set(remarks) - stored.used_columns - {*options.named_columns, *options.ignore}
    options = replace(options, ignore=(*options.ignore, *sorted(unused)))
    present, given = set(map(plain, titles)), options.given

    def has(name: Any) -> bool:
        return plain(name) in present or plain(str(name).partition(".")[0]) in present

    columned = [role for role in ROLES if role != "by"]
    roles: dict[str, Any] = {role: getattr(stored, role) for role in columned}
    renamed = {
        role: given[role]
        for role, own in roles.items()
        if type(own) is type(given.get(role)) is tuple and not all(map(has, own))
    }
    roles |= renamed
    if stored.layout != "long":
        roles["transaction"] = roles["transaction"] if all(map(has, roles["transaction"])) else ()
    needed = [name for own in roles.values() if isinstance(own, tuple) for name in own]
    needed += (stored.window or ())[:1]
    spreads = [own.error[0] for own in stored.columns if type(own.error) is tuple and has(own.name)]
    taken = set(map(plain, options.named_columns)) - set(map(plain, [*needed, *options.cuts, *options.by]))
    fits = all(map(has, needed + spreads)) and (stored.item or any(has(own.name) for own in stored.columns))
    if not (fits and stored.layout and given.get("layout", stored.layout) == stored.layout) or taken:
        measured = any(own.kind == MEASURED and has(own.name) for own in stored.columns) and not options.item
        layout = options.layout or ("attributes" if measured and not options.quantity else None)
        return replace(options, layout=layout, stored=replace(stored, exclusive=None))
    named = set(map(plain, options.named_columns))
    left_out = [name for name in (*stored.left_out, *stored.by) if has(name) and plain(name) not in named]
    roles |= {"window": stored.window, "quantity": roles["quantity"] or False}
    roles["alternatives"] = () if roles["links"] else roles["alternatives"]
    roles["layout"] = None if "item" in renamed else stored.layout
    roles["transaction"] = () if roles["transaction"] == (FILE,) else roles["transaction"]
    roles["errors"] = tuple(
        (own.name, own.error) for own in stored.columns if own.error is not None and has(own.name)
    )
    given = {name: own for name, own in given.items() if name not in columned or type(own) is not tuple}
    if given.get("alternatives") is True:
        del given["alternatives"]
    given["ignore"] = (*options.ignore, *left_out)
    return replace(options, **roles | given)


def for_truth(schema: Schema) -> Schema:
    """Return the schema of the data's checked records, which have one certain version each."""
    return replace(
        schema,
        dialect=schema.dialect._replace(per_file=False),
        transaction=schema.records or schema.transaction,
        columns=tuple(own._replace(error=None) for own in schema.columns),
        left_out=(*schema.left_out, *schema.links[1:], *schema.context),
        probability=(),
        row_probability=(),
        alternatives=False,
        context=(),
        links=(),
        exclusive=False,
    )


def bins_among(items: Iterable[Any]) -> Bins:
    bins: Bins = defaultdict(set)
    for item in items:
        if isinstance(item, str) and (match := re.match(_BIN, item)):
            bins[match[1]].add((float(match[2] or match[3]), float(match[4])))
    return bins


def _edges(bins: set[tuple[float, float]]) -> tuple[float, ...]:
    return tuple(sorted(set(filter(math.isfinite, itertools.chain(*bins)))))


def schema_in(items: Iterable[Any]) -> Schema:
    """Return what the items of a result with no schema tell of it, which is the edges of their bins."""
    cut = bins_among(items).items()
    return Schema("", columns=tuple(ColumnType(name, MEASURED, edges=_edges(own)) for name, own in cut))


def refuse_other_bins(items: Iterable[Any], labels: pa.Array) -> None:
    """Refuse data with a bin that overlaps one of the items without being the same."""
    if not (known := bins_among(items)):
        return
    texts = labels.cast(pa.string())
    own = bins_among(texts.filter(pc.match_substring_regex(texts, _BIN)).to_pylist())
    for name in sorted(known.keys() & own.keys()):
        if any(left[1] > right[0] for left, right in itertools.pairwise(sorted(known[name] | own[name]))):
            edges = ", ".join(repr(edge).removesuffix(".0") for edge in _edges(known[name]))
            raise InputError(
                printable(f"column {name!r} is cut into other bins here than in the itemsets: ")
                + f"give the table itself, or read it with `bins` at {edges}"
            )
